import gzip
import json

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.logs import LogRecord
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.runs.stored import load_runs

USER = {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]}
CALL = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "sky", "arguments": {}}]}
RESULT = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "clear"}]}
ANSWER = {"role": "assistant", "parts": [{"type": "text", "content": "Sunny."}]}


def chat(history, output):
    messages = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([output])}
    return {"gen_ai.operation.name": "chat", **messages}


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_the_real_exporters_spans_sent_one_by_one_become_the_conversation(url, store, compression):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces", compression=compression)))
    tracer = provider.get_tracer("agent")
    with tracer.start_as_current_span("agent", attributes={"session.id": "s", "user.id": 42}):
        tracer.start_span("chat", attributes=chat([USER], CALL)).end()
        tracer.start_span("tool", attributes={"gen_ai.tool.name": "sky", "gen_ai.tool.call.id": "c"}).end()
        tracer.start_span("chat", attributes=chat([USER, CALL, RESULT], ANSWER)).end()
    provider.shutdown()
    [trace] = load_runs(store, ["s"])
    assert [event.content for event in trace.events] == ["Weather?", "{}", "clear", "Sunny."]
    assert (trace.user_id, store.value("SELECT count() FROM events")) == ("42", 4)


def test_messages_that_the_real_exporter_sends_as_logs_join_their_span(url, store):
    traces, logs = TracerProvider(), LoggerProvider()
    traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{url}/v1/logs")))
    logger, attributes = logs.get_logger("agent"), {"gen_ai.operation.name": "chat", "session.id": "s"}
    with traces.get_tracer("agent").start_as_current_span("chat", attributes=attributes):
        logger.emit(LogRecord(event_name="gen_ai.user.message", body={"content": "Weather?"}))
        logger.emit(LogRecord(body="Opened a connection"))
        logger.emit(LogRecord(event_name="gen_ai.choice", body={"index": 0, "message": {"content": "Sunny."}}))
    traces.shutdown()
    logs.shutdown()
    [trace] = load_runs(store, ["s"])
    assert [event.content for event in trace.events] == ["Weather?", "Sunny."]
    assert store.value("SELECT count() FROM spans") == 3


def test_json_requests_give_the_events_of_the_same_file(url, store, settings, public_data):
    path = public_data / "otlp/sideseat/vercel-ai.jsonl"
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    for line in path.read_bytes().splitlines():
        assert httpx.post(f"{url}/v1/traces", content=gzip.compress(line), headers=headers).json() == {}
    loaded = ingest_file(store, settings, path)
    assert loaded.new == 0 < loaded.duplicates == store.value("SELECT count() FROM events")


def test_a_bad_span_is_reported_and_kept_and_the_others_are_stored(url, store):
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in chat([USER], ANSWER).items()]
    spans = [
        {"traceId": digit * 32, "spanId": digit * 16, "startTimeUnixNano": time, "attributes": attributes}
        for digit, time in [("1", "1740000000000000000"), ("2", "1500000000000000000")]
    ]
    reply = httpx.post(f"{url}/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).json()
    assert reply["partialSuccess"]["rejectedSpans"] == "1"
    assert "LOOP_PARTITIONS_START" in store.value("SELECT reason FROM rejected_input")
    assert store.column("SELECT DISTINCT trace_id FROM events") == ["1" * 32]


def test_what_is_not_otlp_is_refused(url):
    for content, media_type, status in [
        (b"\xff\xff", "application/x-protobuf", 400),
        (b'{"events": []}', "application/json", 400),
        (b'{"resourceSpans": [5]}', "application/json", 422),
        (b"{}", "text/plain", 415),
    ]:
        assert (
            httpx.post(f"{url}/v1/traces", content=content, headers={"Content-Type": media_type}).status_code == status
        )
