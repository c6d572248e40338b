import gzip
import io
import json
from datetime import UTC, datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from loop_pipeline.ingest.files.opening import zstd
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.ingest.writing import bulk
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.settings import Settings

QUESTION, ANSWER, TIME = 'Port; or "host"?', "8443,\nです", "2025-03-14T00:30:00Z"
ROWS = [
    {"trace_id": "7", "event_type": "user_input", "content": QUESTION, "timestamp": TIME},
    {"trace_id": "7", "event_type": "llm_response", "content": ANSWER, "timestamp": TIME},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CSV = f'''trace_id,event_type,content,timestamp
7,user_input,"Port; or ""host""?",{TIME}
7,llm_response,"{ANSWER}",{TIME}
'''


def parquet(rows):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def event(event_type, content, **fields):
    return {"trace_id": "t", "event_type": event_type, "content": content, **fields}


def turns(store):
    [trace] = load_runs(store, ["t"])
    return {turn.turn_id: sorted(event.content for event in turn.events) for turn in trace.turns}


AS_SAVED = {
    "bom-crlf-blank.jsonl": "\ufeff" + LINES.replace("\n", "\r\n \r\n"),
    "cr.jsonl": LINES.replace("\n", "\r"),
    "lines-misnamed.txt": LINES,
    "array.json": json.dumps(ROWS),
    "pretty.json": "\ufeff" + json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"events": ROWS}, indent=0),
    "from-jq.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "numbers.jsonl": [row | {"trace_id": 7, "timestamp": 1741912200000, "turn_id": float("nan")} for row in ROWS],
    "keys.jsonl": [{key.upper(): value for key, value in row.items()} for row in ROWS],
    "packed": gzip.compress(LINES.encode()),
    "lines.jsonl.zst": zstd.compress(LINES.encode()),
    "plain.csv": CSV,
    "excel.csv": "\ufeffSupport log;;;\r\n\r\nTrace ID;Event Type;Content;Timestamp\r\n;;;\r\n"
    '7.0;User_Input;"Port; or ""host""?";14.03.2025 00:30\r\n7;llm_response;"8443,\r\nです";1741912200',
    "tabs.tsv.gz": gzip.compress(CSV.replace(",", "\t").replace("8443\t", "8443,").encode()),
    "any-key.json": json.dumps({"log": ROWS}),
    "lax.json": json.dumps([row | {"turn_id": float("nan")} for row in ROWS], indent=1).replace("}\n]", "},\n]"),
    "titled.txt": "Support log\n" + CSV,
    "book.xlsx": workbook(
        [["Notes"], ["Exported by hand"]],
        [["Support log"], [], ["Trace ID", "Event Type", "Content", "Timestamp"]]
        + [[7, row["event_type"], row["content"], datetime.fromisoformat(TIME[:-1])] for row in ROWS],
    ),
    "table.parquet": parquet([row | {"trace_id": 7, "timestamp": datetime.fromisoformat(TIME)} for row in ROWS]),
}


def test_a_file_as_people_save_it_gives_the_very_events_of_a_clean_one(load, store):
    assert load(LINES).new == 2
    [trace] = load_runs(store, ["7"])
    time = datetime(2025, 3, 14, 0, 30, tzinfo=UTC)
    assert [(e.turn_id, e.content, e.timestamp) for e in trace.events] == [("1", QUESTION, time), ("1", ANSWER, time)]
    for name, content in AS_SAVED.items():
        loaded = load(content, name)
        assert (loaded.duplicates, loaded.new, loaded.rejections) == (2, 0, []), name


def test_a_file_that_cannot_be_loaded_says_why(load):
    for name, content, cause in [
        ("empty.jsonl", "", "holds nothing"),
        ("utf16.csv", CSV.encode("utf-16"), "--encoding"),
        ("sjis.csv", CSV.encode("cp932"), "--encoding"),
        ("log.txt", CSV.replace("event_type", "type"), "no column event_type"),
        ("headless.txt", "7\tuser_input\tHi\n7\tllm_response\tHello\n", "looks like a log"),
        ("prefixed.txt", "".join(f"INFO {line}\n" for line in LINES.splitlines()), "looks like a log"),
        ("typo.xlsx", workbook([["trace_id", "event_type", "text"], [1, "user_input", "Hi"]]), "no column content"),
        ("long.xlsx", workbook([["trace_id", "event_type", "content"], [10**17, "user_input", "Hi"]]), "rounded"),
        ("cut.xlsx", workbook([["trace_id"]])[:200], "workbook is damaged"),
        ("broken.json", '[\n{"a": x}]', "on line 2"),
        ("headless.csv", CSV.partition("\n")[2], "event_type and content"),
        ("rounded.csv", "trace_id,event_type,content\n1.23457E+17,user_input,hi\n", "spreadsheet rounded"),
        ("unquoted.csv", "trace_id,event_type,content\n1,user_input,hi, there\n", "4 cells"),
        ("unclosed.csv", 'trace_id,event_type,content\n1,user_input,"hi\n', "quotation mark"),
        ("cut.json", json.dumps(ROWS)[:40], "cut short"),
        ("cut.gz", gzip.compress(LINES.encode())[:30], "compressed file is damaged"),
        ("cut.parquet", parquet(ROWS)[:-20], "Parquet file is damaged"),
        ("deep.json", "[" + '{"a":' * 100_000, "LOOP_MAX_JSON_DEPTH"),
        ("photo.png", b"\x89PNG\r\n\x1a\n\0\0", "not text or Parquet"),
        ("other.json", '[{"sku": 7, "price": 3}]', "format is not known (its fields: sku, price)"),
        ("untyped.jsonl", '{"trace_id": 7, "content": "Hi"}', "event_type is missing"),
        ("cut.jsonl.zst", zstd.compress(LINES.encode())[:30], "compressed file is damaged"),
        ("server.log", "started\n", "--format document"),
        ("http.json", '{"trace_id": "a", "span_id": "b", "start_time": 1740000000}', "none of its 1 spans"),
    ]:
        [rejection] = load(content, name).rejections
        assert cause in rejection.reason, name


@pytest.mark.parametrize("encoding", ["utf-16", "cp932"])
def test_a_file_in_a_named_encoding_gives_the_same_events(load, store, tmp_path, encoding):
    load(LINES)
    unescaped = [json.dumps(row, ensure_ascii=False) for row in ROWS]
    for name, text in [("a.csv", CSV), ("a.jsonl", "\n".join(unescaped)), ("a.json", f"[{','.join(unescaped)}]")]:
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
        loaded = ingest_file(store, Settings(input_encoding=encoding), tmp_path / name)
        assert (loaded.duplicates, loaded.new, loaded.rejections) == (2, 0, []), name


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_under_a_key_streams_past_the_limit_on_a_record(store, tmp_path, indent):
    rows = [event("user_input", f"question {number}") for number in range(100)] + [event("chat", "?")]
    (tmp_path / "a.json").write_text(json.dumps({"count": 101, "events": rows, "next": None}, indent=indent))
    loaded = ingest_file(store, Settings(max_request_bytes=1000), tmp_path / "a.json")
    assert (loaded.new, [rejection.line for rejection in loaded.rejections]) == (100, [504 if indent else 1])


def test_half_an_emoji_becomes_the_replacement_character(load, store):
    said = {"role": "assistant", "content": "low \ud83d, \ude00 \\ud83d 😀"}
    load([{"id": "a", "messages": [said]}])
    load(json.dumps([{"id": "b", "messages": [said]}]), "a.json")
    load([{"id": "c", "messages": json.dumps([said])}])
    log_events(store, store.settings, [event("llm_response", said["content"], metadata={"half": "\ud83d"})])
    assert store.column("SELECT content FROM events") == ["low \ufffd, \ufffd \\ud83d 😀"] * 4


def test_metadata_that_stages_read_is_checked_on_entry(load, store):
    bad = [{"retrieved_ids": 5}, {"retrieved_ids": "k1"}, {"retrieved_scores": ["high"]}, {"top_k": -1}, {"tools": [1]}]
    rows = [event("retrieval", "q", metadata=metadata) for metadata in bad] + [event("tool_result", "", is_error="?")]
    named = [rejection.reason.split()[0].removeprefix("metadata.") for rejection in load(rows).rejections]
    assert named == ["retrieved_ids", "retrieved_ids", "retrieved_scores", "top_k", "tools", "is_error"]
    load(
        'trace_id,event_type,content,is_error,retrieved_ids\nt,tool_result,ok,FALSE,\nt,retrieval,q,,"[""k1""]"\n',
        "a.csv",
    )
    [trace] = load_runs(store, ["t"])
    assert [e.metadata for e in trace.events] == [{"is_error": False}, {"retrieved_ids": ["k1"]}]


def test_reasoning_in_a_logged_event_is_kept_apart_under_the_id_of_what_was_logged(load, store):
    load([event("llm_response", "<think>9090?</think>9464.")])
    [trace] = load_runs(store, ["t"])
    assert [(e.event_id, e.content, e.metadata) for e in trace.events] == [
        ("0b8f000e8d37ee437d846f275db5e276", "9464.", {"thought": "9090?"})
    ]


def test_an_event_that_was_stored_with_its_reasoning_is_a_duplicate(load, store):
    row = event("llm_response", "<think>9090?</think>9464.", event_id="e")
    store.insert("events", [row])
    assert load([row]).duplicates == 1


def test_a_conversation_that_was_stored_with_its_reasoning_is_not_doubled(load, store):
    load([event("llm_response", "as an earlier release stored it", event_id="6667092b685ea801e6d5346ae9409ac0")])
    loaded = load([{"id": "t", "messages": [{"role": "assistant", "content": "<think>9090?</think>9464."}]}])
    assert (loaded.new, loaded.duplicates, loaded.rejected) == (0, 1, 0)


@pytest.mark.parametrize(
    "bad", ['{"trace_id": "t", "event_type": "user_input", "content": "q2', event("user_input", "q2", timestamp="?")]
)
def test_a_bad_line_is_kept_aside_and_once_mended_is_all_that_the_file_adds(load, store, tmp_path, bad):
    rows = [event("user_input", "q1"), event("llm_response", "a1"), bad, event("llm_response", "a2")]
    rows += [event("user_input", "q1"), event("llm_response", "a3")]
    assert [(loaded.new, loaded.rejected) for loaded in (load(rows), load(rows))] == [(5, 1), (0, 1)]
    [kept] = store.query("SELECT file, line, raw FROM rejected_rows")
    assert (kept["file"], kept["line"], "q2" in kept["raw"]) == (str(tmp_path / "log.jsonl"), 3, True)
    assert turns(store) == {"1": ["a1", "q1"], "2": ["a2"], "3": ["a3", "q1"]}

    rows[2] = event("user_input", "q2")
    assert load(rows).new == 1
    assert turns(store) == {"1": ["a1", "q1"], "2": ["a2", "q2"], "3": ["a3", "q1"]}
    assert store.query("SELECT * FROM rejected_input") == []


def test_bad_records_of_an_array_are_each_kept_with_the_line_they_start_on(load, store):
    rows = [ROWS[0], {"event_type": "chat"}, {"event_type": "chat"}]
    assert [rejection.line for rejection in load(json.dumps(rows, indent=1), "a.json").rejections] == [8, 11]
    load(json.dumps(rows), "b.json")
    assert store.column("SELECT line FROM rejected_input ORDER BY line") == [1, 1, 8, 11]


def test_an_id_used_for_other_content_is_rejected(load):
    loaded = load([event("user_input", text, event_id="e") for text in ("a", "a", "b")])
    assert (loaded.new, loaded.duplicates) == (1, 1)
    assert [(r.line, "other content" in r.reason) for r in loaded.rejections] == [(3, True)]


def test_a_record_past_the_limit_is_refused_and_the_next_still_loads(store, tmp_path):
    path = tmp_path / "log.jsonl.gz"
    path.write_bytes(gzip.compress((json.dumps(event("user_input", "x" * 5000)) + "\n" + LINES).encode()))
    loaded = ingest_file(store, Settings(max_request_bytes=1000), path)
    assert (loaded.new, "LOOP_MAX_REQUEST_BYTES" in loaded.rejections[0].reason) == (2, True)


def test_order_turns_and_repeats_survive_batch_boundaries(load, store, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH_ROWS", 3)
    said = [("user_input", "yes"), ("tool_call", "{}"), ("llm_response", "ok")] * 3
    rows = [event(*step, trace_id=trace_id, tool_name="find") for step in said for trace_id in "ab"]
    assert (load(rows[:8]).new, load(rows).new, load(rows).new) == (8, 10, 0)
    for trace in load_runs(store, "ab"):
        assert [(e.event_type, e.content) for e in trace.events] == said
        assert "".join(e.turn_id for e in trace.events) == "111222333"


def test_a_file_listed_newest_first_gets_its_turns_from_its_times(load, store):
    said = [("user_input", "q1"), ("llm_response", "a1"), ("user_input", "q2"), ("llm_response", "a2")]
    load([event(*step, timestamp=1_740_000_000 + second) for second, step in enumerate(said)][::-1])
    assert turns(store) == {"1": ["a1", "q1"], "2": ["a2", "q2"]}


def test_runs_with_equal_messages_stay_two_traces_with_their_own_rewards(load, store):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    load([{"traj": messages, "reward": 0}, {"traj": messages, "reward": 1}])
    traces = load_runs(store, store.column("SELECT trace_id FROM events"))
    assert sorted((trace.reward, len(trace.events)) for trace in traces) == [(0, 2), (1, 2)]


def test_a_file_of_bare_messages_is_one_conversation(load, store):
    load(json.dumps([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]), "chat.json")
    [trace] = load_runs(store, store.column("SELECT trace_id FROM events"))
    assert (trace.turns[0].question.content, trace.turns[0].answer.content) == ("Hi", "Hello")


def test_a_document_that_goes_back_to_an_earlier_text_has_that_as_its_newest(load, store):
    texts = ["# Ports\n\n8443", "\ufeff# Ports\r\n\r\n8443\r\n", "# Ports\n\n9443", "# Ports\n\n8443"]
    assert [load(text, "ports.md").new for text in texts] == [1, 0, 1, 1]
    [versions] = load_runs(store, store.column("SELECT unit_id FROM events"))
    assert [(e.metadata["title"], e.content[-4:]) for e in versions.events] == [
        ("Ports", port) for port in ("8443", "9443", "8443")
    ]


def test_the_command_loads_a_folder_corrections_last_and_fails_on_a_rejection(cli, settings, tmp_path):
    folder = tmp_path / "logs"
    (folder / "deep").mkdir(parents=True)
    edit = {"step_index": 0, "field": "action", "edited_text": "find()"}
    (folder / "a.jsonl").write_text(json.dumps({"trace_id": "x", "annotator": "a1", "edits": [edit]}))
    (folder / "deep/z.json").write_text(json.dumps({"id": "x", "task_description": "Find", "steps": ["fnd()"]}))
    (folder / ".hidden.jsonl").write_text(LINES)
    (folder / "LICENSE").write_text("Some terms")
    report = json.loads(cli("ingest", folder, "--json").stdout)
    assert (report["accepted"], report["rejected"], report["skipped_files"]) == (2, 0, [str(folder / "LICENSE")])

    (folder / "bad.jsonl").write_text(LINES + "oops\n")
    done = cli("ingest", folder / "bad.jsonl", code=1)
    assert "Accepted 2" in done.stdout
    assert f"{folder}/bad.jsonl:3: not valid JSON" in done.stderr


def test_a_format_can_be_forced(load, store):
    load(LINES, format="document")
    assert store.query("SELECT event_type, content FROM events") == [
        {"event_type": "document", "content": LINES.strip()}
    ]
