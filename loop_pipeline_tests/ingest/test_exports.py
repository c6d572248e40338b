"""Other products' exports. The samples are model-written, each in its product's format."""

import io
import json
from html import escape
from zipfile import ZipFile

import pandas as pd
import pytest

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.catalog import events_of
from loop_pipeline.ingest.loader import ingest_paths
from loop_pipeline.runs.stored import load_runs

EPOCH = 1_740_000_000
ASK, OLD, SAY, ARGUMENTS, RESULT = "When is the kiln fired?", "On Mondays.", "On Thursdays.", {"kiln": 2}, "Thursday"
USED_A_TOOL = [
    ("user_input", "", ASK),
    ("tool_call", "plan", ARGUMENTS),
    ("tool_result", "plan", RESULT),
    ("llm_response", "", SAY),
]
REGENERATED = [USED_A_TOOL[0], ("llm_response", "", OLD), ("feedback", "", "regenerated"), *USED_A_TOOL[1:]]


def said(rows):
    return [
        (
            row["event_type"],
            row["tool_name"],
            json.loads(row["content"]) if row["event_type"] == "tool_call" else row["content"],
        )
        for row in rows
    ]


def read(record):
    return [row for _, row in events_of([record])]


def chatgpt_node(parent, second, role, content, name=None, **more):
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    message = {"author": {"role": role, "name": name}, "create_time": EPOCH + second, "content": content, **more}
    return {"parent": parent, "message": message}


CHATGPT = {
    "title": "Kiln",
    "conversation_id": "c",
    "current_node": "new",
    "mapping": {
        "root": {"parent": None, "message": None},
        "system": chatgpt_node("root", 0, "system", "", metadata={"is_visually_hidden_from_conversation": True}),
        "edited": chatgpt_node("system", 0, "user", "When is teh kiln"),
        "ask": chatgpt_node("system", 1, "user", ASK),
        "old": chatgpt_node("ask", 9, "assistant", OLD),
        "thanks": chatgpt_node("old", 10, "user", "Are you sure?"),
        "think": chatgpt_node("ask", 3, "assistant", {"content_type": "thoughts", "thoughts": [{"content": "Look."}]}),
        "recap": chatgpt_node(
            "think", 3, "assistant", {"content_type": "reasoning_recap", "content": "Thought for 1s"}
        ),
        "call": chatgpt_node(
            "recap", 0, "assistant", {"content_type": "code", "text": '{"kiln": 2}'}, recipient="plan"
        ),
        "result": chatgpt_node("call", 5, "tool", {"content_type": "execution_output", "text": RESULT}, "plan"),
        "new": chatgpt_node(
            "result", 6, "assistant", 'On \ue200entity\ue202["day","Thursdays"]\ue201.\ue200cite\ue202turn0\ue201'
        ),
    },
}


def claude_message(uuid, parent, second, sender, *content):
    time = f"2025-03-14T00:30:0{second}Z"
    return {
        "uuid": uuid,
        "parent_message_uuid": parent,
        "sender": sender,
        "created_at": time,
        "text": "",
        "content": content,
    }


CLAUDE_AI = {
    "uuid": "c",
    "account": {"uuid": "u1"},
    "chat_messages": [
        claude_message("ask", "0000", 1, "human", {"type": "text", "text": ASK}),
        claude_message("old", "ask", 2, "assistant", {"type": "text", "text": OLD}),
        claude_message(
            "new",
            "ask",
            3,
            "assistant",
            {"type": "thinking", "thinking": "Look."},
            {"type": "tool_use", "name": "plan", "input": ARGUMENTS},
            {"type": "tool_result", "name": "plan", "content": [{"type": "text", "text": RESULT, "uuid": "x"}]},
            {"type": "text", "text": SAY, "citations": []},
            {"type": "token_budget"},
        ),
    ],
}
DETAILS = (
    '<details type="reasoning" done="true" duration="2">\n<summary>Thought</summary>\n> Look.\n</details>\n'
    f'<details type="tool_calls" done="true" name="plan" arguments="{escape(json.dumps(json.dumps(ARGUMENTS)))}" '
    f'result="{escape(json.dumps(RESULT))}">\n<summary>Tool Executed</summary>\n</details>\n{SAY}'
)
OPEN_WEBUI = {
    "id": "c",
    "user_id": "u1",
    "chat": {
        "history": {
            "currentId": "new",
            "messages": {
                "ask": {"parentId": None, "role": "user", "content": ASK, "timestamp": EPOCH},
                "old": {"parentId": "ask", "role": "assistant", "content": OLD, "timestamp": EPOCH},
                "new": {"parentId": "ask", "role": "assistant", "content": DETAILS, "timestamp": EPOCH + 1},
            },
        }
    },
}


@pytest.mark.parametrize("export", [CHATGPT, CLAUDE_AI, OPEN_WEBUI], ids=["chatgpt", "claude-ai", "open-webui"])
def test_the_current_branch_is_the_conversation_and_its_sibling_a_regenerated_answer(load, store, export):
    assert (load([export]).new, load(json.dumps([export], indent=1), "again.json").new) == (6, 0)
    [run] = load_runs(store, ["c"])
    assert (
        said({name: getattr(e, name) for name in ("event_type", "tool_name", "content")} for e in run.events)
        == REGENERATED
    )
    assert (run.events[3].metadata["thought"], run.user_id) == ("Look.", "" if export is CHATGPT else "u1")
    assert (run.turns[0].verdict.regenerated, run.outcome.succeeded) == (True, None)
    assert [step.turned_down for step in run.steps] == [True, False, False]


def test_an_export_with_no_title_and_roles_in_capitals_reads_the_same(load, store):
    untitled = json.dumps([{key: value for key, value in CHATGPT.items() if key != "title"}])
    load(untitled.replace('"role": "user"', '"role": " User"').replace('"role": "tool"', '"role": "TOOL"'), "a.json")
    [run] = load_runs(store, ["c"])
    assert (
        said({name: getattr(e, name) for name in ("event_type", "tool_name", "content")} for e in run.events)
        == REGENERATED
    )


def test_open_webuis_rating_and_usage_are_kept_and_a_circle_is_rejected():
    export = json.loads(json.dumps(OPEN_WEBUI))
    messages = export["chat"]["history"]["messages"]
    messages["new"] |= {"annotation": {"rating": 1}, "usage": {"prompt_eval_count": 12, "eval_count": 5}}
    rows = read(export)
    assert (rows[-1]["content"], rows[3]["metadata"]["usage"]) == ("positive", {"input_tokens": 12, "output_tokens": 5})
    messages["ask"]["parentId"] = "new"
    with pytest.raises(InvalidInput, match="circle"):
        read(export)


def test_an_export_loads_as_its_archive_or_its_folder_and_its_attachments_are_no_documents(load, store, tmp_path):
    files = {"conversations.json": json.dumps([CHATGPT]), "user.json": '{"id": "u"}', "file-a1-salary.md": "# Salary"}
    with ZipFile(sink := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        archive.extractall(tmp_path / "export")
    assert load(sink.getvalue(), "export.zip").new == 6
    loaded = ingest_paths(store, store.settings, [tmp_path / "export"])
    assert (loaded.new, loaded.duplicates, loaded.rejected, len(loaded.passed_over)) == (0, 6, 0, 2)


CALL = json.dumps({"name": "plan", "arguments": ARGUMENTS})


@pytest.mark.parametrize(
    "turns",
    [
        [("function_call", CALL), ("observation", RESULT)],
        [("function_call", f"[{CALL}]"), ("function_response", RESULT)],
        [("gpt", f"<tool_call>\n{CALL}\n</tool_call>"), ("tool", f"<tool_response>\n{RESULT}\n</tool_response>")],
    ],
)
def test_sharegpts_tool_roles(turns):
    messages = [{"from": role, "value": text} for role, text in [("human", ASK), *turns, ("gpt", SAY)]]
    rows = read({"conversations": messages, "tools": '[{"name": "plan"}]'})
    assert (said(rows), rows[0]["metadata"]["tools"][0]["function"]["name"]) == (USED_A_TOOL, "plan")


USER, ANSWER = {"role": "user", "content": ASK}, {"role": "assistant", "content": SAY}
CALLING = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "plan", "arguments": '{"kiln": 2}'}}]}
HISTORY = [USER, CALLING, {"role": "tool", "tool_call_id": "c1", "content": RESULT}]
SPANS = [  # name, kind, input, output, start and end
    ("agent", "chain", {"question": ASK}, {"output": SAY}, 0, 9),
    ("chat1", "llm", {"messages": [USER]}, {"choices": [{"message": CALLING}]}, 1, 2),
    ("plan", "tool", ARGUMENTS, RESULT, 3, 4),
    ("chat2", "llm", {"messages": HISTORY}, {"choices": [{"message": ANSWER}]}, 5, 6),
]


def langsmith(trace):
    runs = [
        {"id": trace + name, "trace_id": trace, "name": name, "run_type": kind, "session_id": "the-project"}
        | {"parent_run_id": f"{trace}agent" if start else None, "start_time": EPOCH + start, "end_time": EPOCH + end}
        | {"inputs": given, "outputs": {"output": got} if kind == "tool" else got, "events": [{"name": "start"}]}
        | {"extra": {"metadata": {"thread_id": trace, "user_id": "u1"}}}
        | {"prompt_tokens": {"chain": 24, "llm": 12, "tool": 0}[kind]}
        for name, kind, given, got, start, end in SPANS
    ]
    message = {"lc": 1, "type": "constructor", "id": ["langchain", "AIMessage"], "kwargs": {"content": SAY}}
    runs[3] |= {"inputs": {"messages": [HISTORY]}, "outputs": {"generations": [[{"text": SAY, "message": message}]]}}
    runs[0]["feedback_stats"] = {"thumb": {"n": 1, "avg": 1.0}}
    return runs


def mlflow(trace):
    def attributes(kind, given, got):
        values = {"spanType": {"llm": "CHAT_MODEL"}.get(kind, kind.upper()), "spanInputs": given, "spanOutputs": got}
        values |= {"chat.tokenUsage": {"input_tokens": 12}} if kind == "llm" else {}
        return {f"mlflow.{key}": json.dumps(value) for key, value in values.items()}

    spans = [
        {"trace_id": trace, "span_id": name, "parent_span_id": "agent" if start else None, "name": name}
        | {"start_time_unix_nano": (EPOCH + start) * 10**9, "end_time_unix_nano": (EPOCH + end) * 10**9}
        | {"attributes": attributes(kind, given, got), "status": {"code": "STATUS_CODE_OK"}}
        for name, kind, given, got, start, end in SPANS
    ]
    thumb = {"assessment_name": "thumb", "source": {"source_type": "HUMAN"}, "feedback": {"value": True}}
    metadata = {"mlflow.trace.session": trace, "mlflow.trace.user": "u1"}
    return {"info": {"trace_metadata": metadata, "assessments": [thumb]}, "data": {"spans": spans}}


def phoenix(trace):
    rows = [
        {"name": name, "span_kind": kind.upper(), "parent_id": "agent" if start else None, "events": []}
        | {"start_time": pd.Timestamp(EPOCH + start, unit="s"), "end_time": pd.Timestamp(EPOCH + end, unit="s")}
        | {"context.span_id": name, "context.trace_id": trace, "status_code": "OK", "attributes.user.id": "u1"}
        | {
            "attributes.input.value": json.dumps(given),
            "attributes.output.value": got if kind == "tool" else json.dumps(got),
        }
        | {"attributes.llm.token_count.prompt": 12 if kind == "llm" else None}
        for name, kind, given, got, start, end in SPANS
    ]
    reply = [{"message.role": "assistant", "message.content": SAY}]
    rows[3] |= {"attributes.output.value": None, "attributes.llm.output_messages": reply}
    return pd.DataFrame(rows).set_index("context.span_id", drop=False)


def test_each_tracing_products_export_gives_the_conversation_its_user_and_its_tokens(load, store):
    root, *children = langsmith("langsmith-nested")
    files = {
        "langsmith.jsonl": langsmith("langsmith"),
        "langsmith-nested.json": json.dumps(root | {"child_runs": children}),
        "langsmith-table.csv": pd.DataFrame(langsmith("langsmith-table")).to_csv(index=False),
        "mlflow.json": json.dumps(mlflow("mlflow")),
        "mlflow-table.csv": pd.DataFrame([{"trace_id": "tr-1", "trace": json.dumps(mlflow("mlflow-table"))}]).to_csv(),
        "phoenix-csv.csv": phoenix("phoenix-csv").to_csv(),
        "phoenix-parquet.parquet": phoenix("phoenix-parquet").to_parquet(),
        "phoenix-lines.jsonl": phoenix("phoenix-lines").to_json(orient="records", lines=True, date_format="iso"),
        "phoenix-columns.json": phoenix("phoenix-columns").to_json(date_format="iso"),
    }
    for name, content in files.items():
        assert load(content, name).rejections == [], name
        [run] = load_runs(store, [name.partition(".")[0]])
        rows = [{key: getattr(e, key) for key in ("event_type", "tool_name", "content")} for e in run.events]
        assert said(rows) == USED_A_TOOL + [("feedback", "", "positive")] * ("phoenix" not in name), name
        assert (run.user_id, run.usage.input_tokens) == ("u1", 24), name
