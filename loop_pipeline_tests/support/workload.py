"""Input that gives every asset some work: the demo's sample, dated, with logged searches, spans and more."""

import json
import shutil
from datetime import timedelta

from loop_pipeline.demo import SAMPLE
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.ingest.otel.intake import make_events, store_spans
from loop_pipeline_tests.support.langfuse import observation, score
from loop_pipeline_tests.support.spans import EPOCH, chat, says, span


def dated_events(start):
    lines = [*(SAMPLE / "conversations.jsonl").read_text("utf-8").splitlines()]
    lines += (SAMPLE / "later_conversations.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) | {"timestamp": (start + timedelta(hours=n)).isoformat()} for n, line in enumerate(lines)]


def searches(at, version="v1.0.0", found=()):
    """Thirty searches, of which users accept a third."""
    metadata = {
        "config_version": version,
        "top_k": 5,
        "retrieved_ids": [*found],
        "retrieved_scores": [0.9] * len(found),
    }
    for n in range(30):
        turn = {"trace_id": f"search-{n}", "turn_id": "1", "timestamp": at.isoformat()}
        yield {**turn, "event_type": "retrieval", "content": f"How do I replace key number {n}?", "metadata": metadata}
        yield {**turn, "event_type": "feedback", "content": "negative" if n % 3 else "positive"}


def runs_of_a_task(at):
    """Three runs that succeed and one that fails, having skipped the lookup."""
    for n, reward in enumerate([1, 1, 1, 0]):
        calls = [("find_key", {"label": "billing"}, {"key_id": f"K{n}4711"})] * reward
        calls += [("revoke_key", {"key_id": f"K{n}4711"}, {"revoked": bool(reward)})]
        said = [("user_input", "", "I work from Osaka. Please revoke the billing key.")]
        for tool, arguments, result in calls:
            said += [("tool_call", tool, json.dumps(arguments)), ("tool_result", tool, json.dumps(result))]
        trace = {"trace_id": f"run-{n}", "user_id": f"user-{n}", "timestamp": at.isoformat()}
        yield from ({**trace, "event_type": kind, "tool_name": tool, "content": text} for kind, tool, text in said)
        yield {**trace, "event_type": "llm_response", "content": "It is revoked.", "metadata": {"reward": reward}}


def runs_to_judge(at):
    """Enough known outcomes for the judge, and two runs without one."""
    for n in range(48):
        call = {"name": "restart_node", "arguments": json.dumps({"mode": ["hard", "soft"][n % 2]})}
        messages = [
            {"role": "user", "content": "Restart it"},
            {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": call}]},
        ]
        reward = {"reward": n % 2} if n > 1 else {}
        yield {"id": f"judged-{n}", "user_id": f"user-{n}", "timestamp": at.isoformat(), "messages": messages, **reward}


def fill_inbox(settings, start, searched_at, found=()):
    settings.inbox.mkdir(parents=True, exist_ok=True)
    events = [
        *dated_events(start),
        *runs_of_a_task(start),
        *runs_to_judge(start),
        *(
            json.loads(line) | {"timestamp": start.isoformat()}
            for line in (SAMPLE / "users.jsonl").read_bytes().splitlines()
        ),
        *searches(searched_at, found=found),
        {"event_type": "nonsense"},
    ]
    (settings.inbox / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    shutil.copy(SAMPLE / "corrections.jsonl", settings.inbox)


def leave_spans_half_done(store, at):
    """One trace's root never comes. Another's comes late, and moves the events that were made to its session."""

    start = int(at.timestamp()) - EPOCH

    def answered(trace, question, answer):
        return span("chat", "root", start, start + 1, chat([says("user", question)], says("assistant", answer)), trace)

    impatient = store.settings.model_copy(update={"span_wait_seconds": 0})
    store_spans(store, impatient, [answered("a1", "How long are backups kept?", "Backups are kept for 35 days.")])
    store_spans(store, impatient, [answered("b2", "How many seats has a team?", "A team has 25 seats at most.")])
    make_events(store, impatient, {"b2"})
    store_spans(store, impatient, [span("root", "", start, start + 1, {"session.id": "seats"}, "b2")])


def correct_ahead_of_the_trace(store):
    """The trace is among those in the inbox."""
    edit = {"step_index": None, "field": "final_answer", "edited_text": "The billing key K04711 is revoked."}
    path = store.settings.home / "early.jsonl"
    path.write_text(json.dumps({"trace_id": "run-0", "annotator": "demo", "edits": [edit]}) + "\n")
    ingest_file(store, store.settings, path)


def fill_langfuse(server, at):
    """Three rated answers, a week apart, so that a pull moves its checkpoint between them."""
    for n, region in enumerate(["Tokyo", "Dublin", "Ohio"]):
        time, trace = (at - timedelta(days=1 + 7 * n)).isoformat(), f"pulled-{n}"
        asked = json.dumps([{"role": "user", "content": f"Which zones does the {region} region have?"}])
        answer = f"The {region} region has {n + 2} zones."
        server.observations.append(observation(trace, time, input=asked, output=answer))
        server.scores.append(score(time, True, id=f"s{n}", subject={"kind": "trace", "id": trace}))


def write_question_set(settings, found):
    questions = [
        {"query": "How can I replace my API key safely?", "relevant": found},
        {"query": "Who painted the Mona Lisa?", "relevant": []},
    ]
    (folder := settings.home / "evaluations").mkdir()
    (folder / "keys.json").write_text(json.dumps(questions))
