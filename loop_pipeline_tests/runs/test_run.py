"""Events read as a run. These need no store."""

from datetime import UTC, datetime, timedelta

import pytest

from loop_pipeline.runs.events import Event
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.usage import Usage

START = datetime(2026, 1, 1, tzinfo=UTC)
PROMPT = ("system", "Answer with one command:\n```bash\nyour_command\n```")
TASK = ("user_input", "Fix the build")


def read(*events, **options):
    """Each event is its type, its content and, optionally, its metadata. They are a second apart."""
    times = (START + timedelta(seconds=n) for n in range(len(events)))
    rows = [
        Event(str(time), "t", "", kind, content, "book" if kind == "tool_call" else "", "", "", dict(*more), time, time)
        for time, (kind, content, *more) in zip(times, events, strict=True)
    ]
    return Run.of("t", rows, **options)


def fenced(code, answer, language="bash"):
    return [("llm_response", f"Next:\n\n```{language}\n{code}\n```"), ("user_input", answer)]


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ('{"success": false, "message": "no such room"}', True),
        ("{'ok': False}", True),
        ('{"status": "error"}', True),
        ("エラー: 満室です", True),
        ('{"success": true, "last_try": {"success": false}}', False),
        ("Room not found.", True),
        ('"Missing date."', True),
        ("予約に失敗しました。", True),
        ("No rooms found.", False),
        ("Refunds take a week. If an order is not found, write to us.", False),
        ("No errors were found.", False),
    ],
)
def test_a_result_that_reports_a_failure_is_one_without_a_flag(result, failed):
    run = read(TASK, ("tool_call", "{}"), ("tool_result", result))
    assert [run.calls[0].failed, run.steps[0].failed, "tool_error" in run.signals] == [failed] * 3


@pytest.mark.parametrize(
    ("reward", "line", "label"), [(0.05, 0.5, "failure"), (0.5, 0.5, "success"), (3, 4, "failure")]
)
def test_a_reward_succeeds_from_the_line_on_whatever_the_user_said(reward, line, label):
    run = read(TASK, ("llm_response", "Done.", {"reward": reward}), ("feedback", "positive"), success_reward=line)
    assert (run.outcome.label, run.outcome.source, run.outcome.reward) == (label, "reward", reward)


def test_usage_is_summed_unless_the_log_gives_a_total():
    first = {"usage": {"input_tokens": 800, "output_tokens": 30, "cached_tokens": 512}, "cost": 0.25, "model": "small"}
    second = {"usage": {"input_tokens": 12, "output_tokens": 7}, "cost": 0.5, "model": "large", "agent_version": 3}
    replies = [TASK, ("llm_response", "One", first), ("llm_response", "Two", second)]
    run = read(*replies, ("feedback", "positive"))
    assert (run.usage, run.model, run.agent_version, run.seconds) == (Usage(812, 37, 512, None, 0.75), "large", "3", 2)
    total = {"run_usage": {"input_tokens": 900}, "run_cost": 2}
    assert read(*replies, ("llm_response", "Three", total)).usage == Usage(900, 37, 512, None, 2)
    assert read(TASK, ("llm_response", "Hi", {"usage": "heavy", "cost": "low"})).usage == Usage()


@pytest.mark.parametrize(
    ("opening", "frame"),
    [
        ([PROMPT, TASK], "<returncode>{code}</returncode>\n<output>{text}</output>"),
        ([TASK], "Observation: {text}\n[exit code {code}]"),
        ([TASK], "exitcode: {code} (done)\nCode output: {text}"),
        ([TASK], "【実行結果】\n{text}\nexit status {code}"),
        ([TASK], '{{"stdout": "{text}", "exit_code": {code}}}'),
        ([PROMPT, TASK], "{text} ended with exit status {code}"),
    ],
)
def test_fenced_commands_that_a_program_answers_are_calls_and_not_the_users_words(opening, frame):
    ran = [("make", 2, "No, that is wrong"), ("sed -i s/a/b/ x.c", 0, "thanks"), ("make", 0, "built")]
    run = read(*opening, *(e for line, code, text in ran for e in fenced(line, frame.format(code=code, text=text))))
    assert [(call.command, call.failed) for call in run.calls] == [(line, code != 0) for line, code, _ in ran]
    assert [turn.question.content for turn in run.turns if turn.question] == [TASK[1]]
    assert (run.turns[-1].calls, run.outcome.label) == (run.calls, "unknown")
    assert [step["action"] for step in run.trajectory.steps] == [fenced(line, "")[0][1] for line, *_ in ran]


def test_a_person_may_speak_between_calls_in_text():
    ran = [*fenced("print(1)", "Output: 1", "python"), *fenced("1/0", "Output:\nTraceback (most recent", "python")]
    run = read(TASK, *ran, ("llm_response", "It divides by zero."), ("user_input", "Thanks, that works"))
    assert [(call.tool, call.failed) for call in run.calls] == [("python", False), ("python", True)]
    assert (run.outcome.label, run.trajectory.final_answer) == ("success", "It divides by zero.")


@pytest.mark.parametrize(
    "answers",
    [
        ["Error: permission denied"],
        ["That printed nothing", "Thanks. And on Windows?", "ok"],
        ["Note: I use zsh", "It works now", "One more thing", "great"],
    ],
)
def test_a_person_who_answers_replies_with_code_is_still_the_user(answers):
    assert read(TASK, *(event for answer in answers for event in fenced("ls", answer))).calls == []


def test_a_label_on_every_message_of_a_user_is_no_frame():
    assert read(("user_input", "Ann: help"), *fenced("ls", "Ann: and then"), *fenced("pwd", "Ann: good")).calls == []


def test_a_search_or_a_thumb_does_not_lengthen_a_run():
    assert read(TASK, ("llm_response", "Done."), ("retrieval", "build"), ("feedback", "positive")).seconds == 1
