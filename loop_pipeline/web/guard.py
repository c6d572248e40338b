"""What every request passes first: who may ask, from where, and how much they may send."""

import zlib
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from loop_client.remote import is_loopback
from loop_pipeline.errors import InvalidInput, LoopError
from loop_pipeline.ingest.values import check_depth, parse_json
from loop_pipeline.settings import Settings
from loop_pipeline.web.access import Access, Authenticator

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Hands the app a body that is whole, decompressed and within the limits."""

    def __init__(self, app: ASGIApp, settings: Settings, all_projects: bool = True) -> None:
        self.app, self.settings, self.all_projects = app, settings, all_projects
        self._authenticator = Authenticator(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope, receive)
        try:
            self._check_site(request)
            access = await self._admit(request)
            scope.update(access=access, root_path=access.prefix)
            body = await self._read(request)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, send_with_headers)
        except ClientDisconnect:
            return None

        headers = MutableHeaders(scope=scope)
        del headers["content-encoding"]
        headers["content-length"] = str(len(body))
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send_with_headers)

    def _check_site(self, request: Request) -> None:
        headers = request.headers
        host = headers.get("host", "").lower()
        # A site can point its own name at 127.0.0.1. With a token that gains it nothing, so any name will do.
        if not self.settings.token and not is_loopback(_host_name(host)):
            raise HTTPException(403, "The Host must be localhost. To serve under another name, set LOOP_TOKEN.")
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        follows_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        foreign_origin = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")
        if foreign_origin or (site in ("cross-site", "same-site") and not follows_link):
            raise HTTPException(403, "Pages of another Origin may not use this server.")

    async def _admit(self, request: Request) -> Access:
        try:
            access = await run_in_threadpool(self._authenticator.admit, request)
        except LoopError as error:
            raise HTTPException(503, str(error)) from None
        if not self.all_projects and access.project != self.settings.project:
            raise HTTPException(403, "This server is for another project.")
        return access

    async def _read(self, request: Request) -> bytes:
        limit = self.settings.max_request_bytes
        if int(request.headers.get("content-length", 0)) > limit:
            raise _too_large(limit)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise _too_large(limit)
        return await run_in_threadpool(self._unpack, bytes(body), request.headers) if body else b""

    def _unpack(self, body: bytes, headers: Headers) -> bytes:
        encoding = headers.get("content-encoding", "identity").lower()
        if encoding in ("gzip", "deflate"):
            body = _inflate(body, self.settings.max_request_bytes)
        elif encoding != "identity":
            raise HTTPException(415, "Content-Encoding must be gzip or deflate, or be left out.")
        if "json" in headers.get("content-type", "json").lower():
            depth = self.settings.max_json_depth
            try:
                check_depth(parse_json(body, depth), depth)
            except InvalidInput as error:
                raise HTTPException(400, f"The request: {error}.") from None
        return body


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _inflate(packed: bytes, limit: int) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
    with suppress(zlib.error):
        if len(body := inflater.decompress(packed, limit + 1)) > limit:
            raise _too_large(limit)
        if inflater.eof and not inflater.unused_data:
            return body
    raise HTTPException(400, "The request is not one whole gzip stream, as its Content-Encoding says.")


def _too_large(limit: int) -> HTTPException:
    detail = f"The request is larger than {limit:,} bytes, the limit set by LOOP_MAX_REQUEST_BYTES. Send less at once."
    return HTTPException(413, detail)
