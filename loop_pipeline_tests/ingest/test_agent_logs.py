"""Coding agents' transcripts and LiteLLM's logs. The samples are model-written, in each program's format."""

import json
from getpass import getuser

import pytest

from loop_pipeline.ingest.formats.catalog import events_of
from loop_pipeline.ingest.loader import ingest_paths
from loop_pipeline.runs.stored import load_runs

SESSION = [
    ("user_input", "", "Fix the tests"),
    ("tool_call", "shell", '{"command":"pytest"}'),
    ("tool_result", "shell", "Exit code 1\nNo module named billing"),
    ("tool_call", "shell", '{"command":"uv run pytest"}'),
    ("tool_result", "shell", "2 passed"),
    ("llm_response", "", "They pass."),
]


def timed(rows):
    return [row | {"timestamp": f"2025-03-14T00:30:{second:02d}Z"} for second, row in enumerate(rows)]


def claude(role, content, **flags):
    message = {"role": role, "content": content}
    return {"type": role, "uuid": "u", "parentUuid": None, "sessionId": "s", "message": message, **flags}


def claude_call(number, command, result, failed):
    call = {"type": "tool_use", "id": number, "name": "shell", "input": {"command": command}}
    result = {"type": "tool_result", "tool_use_id": number, "content": result, "is_error": failed}
    return [claude("assistant", [call]), claude("user", [result])]


CLAUDE_CODE = [
    {"type": "summary", "summary": "Fixing tests", "leafUuid": "u"},
    {"type": "file-history-snapshot", "messageId": "u", "snapshot": {}},
    {"type": "custom-title", "customTitle": "Tests", "sessionId": "s"},
    *timed(
        [
            claude("user", "Caveat: the messages below come from local commands.", isMeta=True),
            claude("user", "<local-command-stdout>Set model</local-command-stdout>"),
            claude("user", "<system-reminder>Be brief.</system-reminder>\nFix the tests"),
            claude("assistant", [{"type": "thinking", "thinking": "Run them."}]),
            *claude_call("c1", "pytest", "Exit code 1\nNo module named billing", True),
            claude("user", "Find the test runner", isSidechain=True),
            claude("assistant", "It is uv.", isSidechain=True),
            {"type": "system", "uuid": "u", "parentUuid": "u", "sessionId": "s", "content": "Conversation compacted"},
            claude("user", "This session is being continued.", isCompactSummary=True),
            *claude_call("c2", "uv run pytest", "2 passed\n\n<system-reminder>Plan.</system-reminder>", False),
            claude("assistant", [{"type": "text", "text": "They pass."}]),
        ]
    ),
]


def codex(kind="response_item", **payload):
    return {"type": kind, "payload": payload}


def codex_call(number, command, output):
    arguments = json.dumps({"command": command}, separators=(",", ":"))
    return [
        codex(type="function_call", name="shell", arguments=arguments, call_id=number),
        codex(type="function_call_output", call_id=number, output=output),
    ]


def codex_user(text):
    return codex(type="message", role="user", content=[{"type": "input_text", "text": text}])


CODEX = timed(
    [
        codex("session_meta", id="s", cwd="/app", instructions=None),
        codex_user("# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\nBe brief.\n</INSTRUCTIONS>"),
        codex_user("<environment_context>\n<cwd>/app</cwd>\n</environment_context>"),
        codex_user("Fix the tests"),
        codex("event_msg", type="user_message", message="Fix the tests"),
        codex("turn_context", model="m"),
        codex(type="reasoning", summary=[{"type": "summary_text", "text": "Run them."}], encrypted_content="x"),
        *codex_call("c1", "pytest", json.dumps({"output": "No module named billing", "metadata": {"exit_code": 1}})),
        codex(type="ghost_snapshot", ghost_commit={}),
        codex("compacted", message="So far..."),
        *codex_call(
            "c2", "uv run pytest", "Chunk ID: a\nWall time: 1 seconds\nProcess exited with code 0\nOutput:\n2 passed"
        ),
        codex(type="message", role="assistant", content=[{"type": "output_text", "text": "They pass."}]),
        codex("event_msg", type="agent_message", message="They pass."),
    ]
)


@pytest.mark.parametrize("rows", [CLAUDE_CODE, CODEX], ids=["claude-code", "codex"])
def test_a_transcript_gives_what_was_said_and_done_however_often_it_is_loaded_as_it_grows(load, store, rows):
    assert [load(rows[:end]).rejections for end in (1, 7, 9, len(rows))] == [[]] * 4
    [trace] = load_runs(store, ["s"])
    assert [(e.event_type, e.tool_name, e.content) for e in trace.events] == SESSION
    assert [e.call_id for e in trace.events if e.failed] == ["c1"]
    assert trace.events[1].metadata["thought"] == "Run them."
    assert {e.user_id for e in trace.events} == {getuser()}


def test_what_claude_code_keeps_beside_its_transcripts_is_passed_over_and_withdrawn(store, settings, tmp_path):
    side = ["app/memory/MEMORY.md", "app/s/tool-results/c1.txt", "app/s/subagents/agent-1.meta.json"]
    side += ["app/sessions-index.json", "-home-kim-old/memory/notes.md"]
    files = dict.fromkeys([*side, "wiki/hardware/memory/ram.md"], '{"agentType": "Explore"}')
    for name, text in (files | {"app/s.jsonl": "\n".join(map(json.dumps, CLAUDE_CODE))}).items():
        (path := tmp_path / "projects" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert ingest_paths(store, settings, [tmp_path / "projects" / side[0]], "document").new == 1
    loaded = ingest_paths(store, settings, [tmp_path / "projects"])
    assert sorted(loaded.passed_over) == sorted(str(tmp_path / "projects" / name) for name in side)
    assert (loaded.rejections, loaded.new, loaded.withdrawn) == ([], len(SESSION) + 1, 1)


def test_a_claude_code_transcript_keeps_the_ids_that_its_messages_had_in_the_first_release():
    assert events_of(CLAUDE_CODE)[-1][1]["event_id"] == "cac1838dcc3c0e74b01b00535acbae2a"


def test_claude_codes_commands_queued_prompts_and_api_errors():
    queued = {"type": "queued_command", "prompt": "And lint", "origin": {"kind": "human"}}
    rows = [
        claude("user", "<command-name>/review</command-name>\n<command-args>PR 7</command-args>"),
        {"type": "attachment", "uuid": "u", "parentUuid": "u", "sessionId": "s", "attachment": queued},
        claude("assistant", "API Error: 529", isApiErrorMessage=True),
    ]
    assert [(row["event_type"], row["content"]) for _, row in events_of(rows)] == [
        ("user_input", "/review PR 7"),
        ("user_input", "And lint"),
        ("error", "API Error: 529"),
    ]


def codex_script(number, code, status, output):
    parts = [f"Script {status}\nWall time 0.1 seconds\nOutput:\n", output]
    return [
        codex(type="custom_tool_call", name="exec", input=code, call_id=number),
        codex(
            type="custom_tool_call_output", call_id=number, output=[{"type": "input_text", "text": t} for t in parts]
        ),
    ]


SCRIPT = 'text(await tools.exec_command({cmd: "pytest -k \\"a\\"", workdir: "/app"}))'
CODE_MODE = [
    *codex_script("c1", "boom()", "failed", "Script error:\nboom is not defined"),
    *codex_script("c2", SCRIPT, "completed", '{"exit_code": 1, "output": "1 failed"}'),
    *codex_script("c3", SCRIPT, "completed", "Script failed, says the log"),
]


def test_codexs_code_mode_gives_the_commands_of_its_scripts_and_their_failures():
    rows = [row for _, row in events_of(timed([codex("session_meta", id="s"), *CODE_MODE]))]
    assert [json.loads(row["content"]).get("cmd") for row in rows[::2]] == [None, 'pytest -k "a"', 'pytest -k "a"']
    assert [(row["content"], row["metadata"].get("is_error")) for row in rows[1::2]] == [
        ("Script error:\nboom is not defined", True),
        ("Exit code 1\n1 failed", True),
        ("Script failed, says the log", None),
    ]
    assert rows[-1]["event_id"] == "edb82620e47a67a923b93016bf1216fc"  # as in the first release


def test_of_a_codex_subagent_only_its_own_use_of_tools_is_kept():
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "s"}}}
    opening = codex("session_meta", id="child", source=source, subagent_history_start_ordinal=5)
    inherited = [codex("session_meta", id="s"), codex_user("Fix the tests"), *codex_call("c1", "pytest", "failed")]
    own = [codex_user("Find the runner"), *codex_call("c2", "ls", "uv.lock"), codex(role="assistant", content="uv")]
    rows = timed([row | {"ordinal": number} for number, row in enumerate([opening, *inherited, *own])])
    assert [(row["trace_id"], row["content"]) for _, row in events_of(rows)] == [
        ("child", '{"command":"ls"}'),
        ("child", "uv.lock"),
    ]


def test_litellms_calls_of_one_session_make_one_conversation(load, store):
    history = [{"role": role, "content": f"{role} {turn}"} for turn in "123" for role in ("user", "assistant")]
    call = {"call_type": "acompletion", "end_user": "u", "status": "success"}
    payload = call | {"trace_id": "s", "startTime": 1740000000.1, "endTime": 1740000001.2}
    spend_log = call | {"request_id": "r", "session_id": "s", "startTime": "2025-02-20 00:00:00", "messages": "{}"}
    loaded = load(
        [
            payload | {"messages": history[:1], "response": {"choices": [{"message": history[1]}]}},
            payload | {"call_type": "aembedding", "messages": [{"role": "user", "content": "a text"}]},
            spend_log
            | {
                "proxy_server_request": json.dumps({"messages": history[:3]}),
                "response": json.dumps({"choices": [{"message": history[3]}]}),
            },
            call
            | {
                "trace_id": "s",
                "startTime": 1740100000,
                "messages": history[:5],
                "status": "failure",
                "error_str": "429",
            },
            payload
            | {"messages": [{"role": "user", "content": "redacted-by-litellm"}], "response": "redacted-by-litellm"},
        ]
    )
    assert [(rejection.line, "redacted" in rejection.reason) for rejection in loaded.rejections] == [(5, True)]
    [trace] = load_runs(store, ["s"])
    assert trace.user_id == "u"
    assert [[e.content for e in turn.events] for turn in trace.turns] == [
        ["user 1", "assistant 1"],
        ["user 2", "assistant 2"],
        ["user 3", "429"],
    ]


def test_a_spend_log_in_a_table_is_known_by_its_request_id(load, store):
    for number, time in enumerate(["2025-02-20 00:00:00", "20 Feb 2025 00:00"]):
        row = f'r1|acompletion|{time}|[{{"role": "user", "content": "Hi"}}]|Hello'
        assert load(f"request_id|call_type|starttime|messages|response\n{row}\n", f"{number}.csv").rejections == []
    assert store.column("SELECT trace_id FROM events") == ["r1", "r1"]
