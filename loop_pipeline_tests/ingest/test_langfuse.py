"""Langfuse's exports, and its API."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest

from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import Outage
from loop_pipeline.ingest.formats.langfuse import read_langfuse
from loop_pipeline.ingest.pulling import pull_langfuse, pull_stages
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.settings import Settings
from loop_pipeline_tests.support.langfuse import langfuse_server, observation, score


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def contents(store, trace_id):
    return [event.content for trace in load_runs(store, [trace_id]) for event in trace.events]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"value": True, "subject": {"kind": "trace", "id": "t"}}, ["positive"]),
        ({"value": False, "subject": {"kind": "observation", "id": "o", "traceId": "t"}}, ["negative"]),
        ({"value": "bad", "data_type": "CATEGORICAL", "subject": {"kind": "session", "id": "chat"}}, ["negative"]),
        ({"value": "No", "data_type": "CORRECTION", "subject": {"kind": "trace", "id": "t"}}, []),
        ({"value": True, "subject": {"kind": "experiment", "id": "t"}}, []),
    ],
)
def test_a_v3_score_is_feedback_on_its_subject(load, store, given, expected):
    load([observation("t", ago(hours=2), sessionId="chat")])
    assert load([{"data": [score(ago(hours=1), **given)], "meta": {}}], "scores.json").rejections == []
    [trace] = load_runs(store, ["chat"])
    assert [event.content for event in trace.turns[-1].events[2:]] == expected
    assert len(trace.turns) == 1


@pytest.mark.parametrize("texts_as_json", [False, True])
def test_the_csv_exports_of_traces_observations_and_scores(load, store, texts_as_json):
    def table(row):
        file, times = io.StringIO(), ("timestamp", "startTime")
        cells = [
            v if isinstance(v, str) and not (texts_as_json or k in times) else json.dumps(v) for k, v in row.items()
        ]
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([row, cells])
        return file.getvalue()

    time = ago(hours=1)
    rows = [
        {
            "id": "a",
            "timestamp": time,
            "sessionId": "",
            "input": "Hi",
            "output": "Hello",
            "tags": ["bad"],
            "thumb": [1],
        },
        observation("b", time, parentObservationId="", endTime=""),
        score(time, 0.1, "NUMERIC", traceId="b", stringValue=""),
    ]
    assert [load(table(row), f"{number}.csv").rejections for number, row in enumerate(rows)] == [[]] * 3
    assert contents(store, "a") == ["Hi", "Hello", "positive"]
    assert contents(store, "b") == ['"b", you say?', "Yes,\nsir.", "negative"]


def test_a_table_of_scores_as_a_warehouse_or_a_spreadsheet_saves_it(load, store):
    time, values = ago(hours=1), ["0,75", "2.5E-01", "０.９", "FALSE", "1,000", "#N/A"]
    load([observation(f"t{n}", ago(hours=2)) for n in range(len(values))])
    rows = "".join(f"s{n};t{n};thumb;{time};NUMERIC;{value}\n" for n, value in enumerate(values))
    loaded = load(f"```\nID;TRACEID;NAME;TIMESTAMP;DATATYPE;VALUE\n{rows}```\n", "scores.csv")
    assert [contents(store, f"t{n}")[2:] for n in range(6)] == [["positive"], ["negative"]] * 2 + [[], []]
    assert [(each.line, "write a number" in each.reason) for each in loaded.rejections] == [(7, True), (8, True)]


@pytest.fixture
def langfuse(settings, monkeypatch):
    with langfuse_server() as server:
        for name, value in server.settings.items():
            monkeypatch.setenv(f"LOOP_{name.upper()}", value)
        yield server


def test_a_pull_goes_on_from_its_checkpoint_and_looks_back_for_what_came_late(langfuse, store):
    langfuse.observations += [observation(name, ago(days=days)) for name, days in [("a", 10), ("b", 1), ("c", 0.9)]]
    langfuse.faults += [429, None, None, 400]  # a pause in the first week, and the end of the pull in the second
    settings = Settings(events_retention_days=13)
    with pytest.raises(Outage, match="400"):
        pull_langfuse(store, settings)
    assert (len(contents(store, "a")), contents(store, "b")) == (2, [])
    loaded = pull_langfuse(store, settings)
    assert (loaded.new, loaded.duplicates) == (4, 0)

    langfuse.observations += [observation("late", ago(minutes=5)), observation(None, ago(minutes=4))]
    langfuse.scores.append(score(ago(minutes=1), False, subject={"kind": "trace", "id": "a"}))
    [stage] = pull_stages(store, Settings(langfuse_interval_minutes=10**6))
    assert run_stage(store, stage).counts == {"langfuse_units": 1, "pulled_events": 3, "rejected": 1}
    assert (contents(store, "a")[-1], run_stage(store, stage).counts) == ("negative", {})
    assert pull_langfuse(store, settings, since=datetime.now(UTC) - timedelta(days=2)).new == 0
    assert store.value("SELECT count() FROM rejected_input") == 1


def test_a_pull_follows_the_edits_of_an_old_score_and_leaves_out_langfuses_own_traces(langfuse, store):
    environments = {"a": "default", "judge": "langfuse-llm-as-a-judge", "trial": "sdk-experiment"}
    langfuse.observations += [observation(name, ago(days=3), environment=each) for name, each in environments.items()]
    langfuse.scores.append(thumb := score(ago(days=2), True, subject={"kind": "trace", "id": "a"}))
    for value, expected in [(True, "positive"), (False, "negative"), (True, "positive")]:
        thumb |= {"value": value, "updatedAt": ago(seconds=0)}
        pull_langfuse(store, Settings(events_retention_days=5))
        assert contents(store, "a")[2:] == [expected]
    assert store.column("SELECT DISTINCT trace_id FROM events") == ["a"]


def test_version_4s_flat_metadata_is_read_as_attributes_unless_it_was_cut_off():
    def read(**attributes):
        metadata = {"scope.name": "sdk"} | {f"attributes.{key}": value for key, value in attributes.items()}
        return read_langfuse(observation("t", ago(hours=1), metadata=metadata))[0]

    span = read(**{"gen_ai.system_instructions": "Be brief.", "gen_ai.usage.input_tokens": "12"})
    assert (span.inputs[0].content, span.usage["usage"]["input_tokens"]) == ("Be brief.", 12)
    span = read(**{"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "x" * 200})
    assert [step.content for step in span.inputs] == ['"t", you say?']


def test_a_pull_that_cannot_work_says_why(langfuse, store, cli):
    with pytest.raises(Outage, match="refused the keys"):
        pull_langfuse(store, Settings(langfuse_secret_key="wrong"))
    langfuse.lists.clear()
    assert "Langfuse has no v2/observations" in cli("pull", code=1).stderr
