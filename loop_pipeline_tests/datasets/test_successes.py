"""What a successful run must not teach, and that every row fits real chat templates."""

import json
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from loop_pipeline_tests.datasets.test_sources import call, ends, told

SHELL_PROMPT = ("system", "Reply with one command:\n```bash\nls\n```")


def shell(command, output, code=0):
    return call("bash", f"{output}\nexit code {code}", command=command)


def in_text(command, output, code=0):
    return [("llm_response", f"```bash\n{command}\n```"), ("user_input", f"<returncode>{code}</returncode>{output}")]


RUNS = {
    "refused": [
        ("user_input", "Book Larch"),
        *call("book", '{"success": false}', room="Lark"),
        *call("book", '{"success": true}', room="Larch"),
    ],
    "corrected": [
        ("user_input", "Book a room for the launch"),
        *call("get_calendar", "Launch: Friday"),
        *call("book", day="Thursday"),
        ("llm_response", "Booked for Thursday."),
        ("user_input", "No, that's wrong. It is on Friday."),
        *call("book", day="Friday"),
    ],
    "corrected in passing": [
        ("user_input", "Which gate do lorries use?"),
        ("llm_response", "Lorries use gate 2."),
        ("user_input", "Actually, lorries use gate 5."),
    ],
    "failing test": [
        ("user_input", "Fix the rounding"),
        *shell("pytset -q", "not found", 127),
        *shell("pytest -q", "FAILED test_half", 1),
        *shell("sed -i s/floor/ceil/ round.py", ""),
        *shell("pytest -q", "1 passed"),
    ],
    "too early": [
        ("user_input", "Ship it"),
        *shell("./ship", "no image", 1),
        *shell("make", ""),
        *shell("./ship", "up"),
    ],
    "in text": [SHELL_PROMPT, ("user_input", "Tidy up"), *in_text("rm tpm", "no file", 1), *in_text("rm tmp", "")],
    "greeting": [("llm_response", "Welcome!"), ("user_input", "Open on Sundays?")],
    "late system": [
        ("system", "Be brief."),
        ("user_input", "Hi"),
        ("llm_response", "Hello."),
        ("system", "The shop has closed."),
        ("user_input", "Can I come by?"),
    ],
    "interrupted": [("user_input", "Find my order"), *call("find", "none"), ("user_input", "Try number 7")],
}


@pytest.fixture
def rows(bench):
    bench.configure(datasets_sources="outcomes")
    for trace_id, events in RUNS.items():
        bench.log(trace_id, *events, ends("Done.", 1))
    bench.log("low score", ("user_input", "Summarise the lease"), ends("Bananas.", 0.05))
    bench.run()
    return bench.examples("trl/sft")


def gist(message):
    calls = message.get("tool_calls")
    return "".join(calls[0]["function"]["arguments"].values()) or told([message])[0] if calls else message["content"]


def test_no_failed_or_corrected_step_is_taught_and_all_that_the_agent_saw_stays_in_the_prompt(rows):
    taught = {}
    for row in rows:
        taught.setdefault(row["trace_id"], []).append(gist(row["completion"][0]))
    assert {name: steps[:-1] for name, steps in taught.items()} == {
        "refused": ["Larch"],
        "corrected": ["get_calendar", "Friday"],
        "corrected in passing": [],
        "failing test": ["pytest -q", "sed -i s/floor/ceil/ round.py", "pytest -q"],
        "too early": ["make", "./ship"],
        "in text": ["```bash\nrm tmp\n```"],
        "greeting": [],
        "late system": ["Hello."],
        "interrupted": ["find"],
    }
    last_prompts = {row["trace_id"]: json.dumps(row["prompt"]) for row in rows}
    for name, events in RUNS.items():
        seen = [json.dumps(content)[1:-1] for kind, content, *_ in events if kind != "tool_call"]
        assert [text for text in seen if text not in last_prompts[name]] == []


def test_every_row_renders_in_real_chat_templates_with_its_last_request(rows):
    def refuse(message):
        raise ValueError(message)

    jinja = ImmutableSandboxedEnvironment(extensions=["jinja2.ext.loopcontrols"])
    jinja.globals |= {"raise_exception": refuse, "bos_token": "", "eos_token": "", "strftime_now": str}
    jinja.filters["tojson"] = lambda value, **_: json.dumps(value)
    folder = Path(find_spec("trl").origin).with_name("chat_templates")
    templates = {
        name: folder / f"{name}.jinja" for name in ("mistral_medium_3_5", "llama3_1", "qwen3_5_think", "gemma3")
    }
    for name, path in templates.items():
        template = jinja.from_string(path.read_text("utf-8"))
        with pytest.raises(ValueError) if name != "llama3_1" else nullcontext():
            template.render(messages=[{"role": role, "content": "x"} for role in ("assistant", "system", "user")])
        for row in (row for row in rows if not (name == "gemma3" and row["tools"])):  # it has no role for results
            asked = next(message["content"] for message in reversed(row["prompt"]) if message["role"] == "user")
            assert asked in template.render(messages=row["prompt"] + row["completion"], tools=row["tools"] or None)
