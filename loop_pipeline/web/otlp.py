"""The OTLP/HTTP endpoints for traces and logs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from google.protobuf.json_format import MessageToDict, MessageToJson
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from starlette.concurrency import run_in_threadpool

from loop_pipeline.ingest.formats.format import well_shaped
from loop_pipeline.ingest.otel.intake import read_request, receive_spans
from loop_pipeline.ingest.otel.otlp import LOG_ENVELOPES, SPAN_ENVELOPES
from loop_pipeline.ingest.rejections import keep_rejected, printable
from loop_pipeline.ingest.values import parse_json, snake_keys
from loop_pipeline.ingest.writing.validation import Validator
from loop_pipeline.service import Service

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_BODY = {"requestBody": {"required": True, "content": {PROTOBUF: {}, JSON: {}}}}


@dataclass(frozen=True)
class _Signal:
    path: str
    request: Any
    response: Any
    envelopes: tuple[str, ...]
    rejected: str
    """The field of a partial success that counts what was refused."""


_TRACES = _Signal("/v1/traces", ExportTraceServiceRequest, ExportTraceServiceResponse, SPAN_ENVELOPES, "rejected_spans")
_LOGS = _Signal("/v1/logs", ExportLogsServiceRequest, ExportLogsServiceResponse, LOG_ENVELOPES, "rejected_log_records")


def router(service: Callable[[], Service]) -> APIRouter:
    api = APIRouter()

    @api.post(_TRACES.path, openapi_extra=_BODY)
    async def export_traces(request: Request) -> Response:
        """Take OpenTelemetry spans, as protobuf or JSON. Those that are refused are named in partialSuccess."""
        return await export(_TRACES, request)

    @api.post(_LOGS.path, openapi_extra=_BODY)
    async def export_logs(request: Request) -> Response:
        """Take OpenTelemetry log records, as protobuf or JSON. Only those with GenAI messages are kept."""
        return await export(_LOGS, request)

    async def export(signal: _Signal, request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type not in (PROTOBUF, JSON):
            raise HTTPException(415, f"Content-Type must be {PROTOBUF} or {JSON}.")
        body = await request.body()
        reply = await run_in_threadpool(lambda: _export(service(), signal, body, media_type))
        return Response(
            reply.SerializeToString() if media_type == PROTOBUF else MessageToJson(reply), 200, None, media_type
        )

    return api


def _export(service: Service, signal: _Signal, body: bytes, media_type: str) -> Any:
    store, settings = service.store, service.settings
    try:
        if media_type == PROTOBUF:
            request = MessageToDict(signal.request.FromString(body))
        else:
            request = parse_json(body, settings.max_json_depth)
    except DecodeError:
        request = None
    if not isinstance(request, dict) or (request and snake_keys(request).keys().isdisjoint(signal.envelopes)):
        raise HTTPException(400, f"The request is not an OTLP {signal.request.__name__}.")

    with well_shaped():
        spans, refused = read_request(request or {"resourceSpans": []}, Validator(settings))
    if spans:
        receive_spans(store, spans)
    reply = signal.response()
    if refused:
        keep_rejected(store, f"POST {signal.path}", refused)  # few exporters show a partial success to anyone
        setattr(reply.partial_success, signal.rejected, len(refused))
        reply.partial_success.error_message = printable(refused[0][0])
    return reply
