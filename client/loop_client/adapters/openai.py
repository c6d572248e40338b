"""Logs the calls of an `openai` client: Chat Completions and Responses, streamed or not, sync or async."""

from collections import OrderedDict
from typing import Any

from openai import AsyncOpenAI, OpenAI

from loop_client.adapters.conversations import OPEN_CONVERSATIONS, Message, ModelCall, Recorder
from loop_client.adapters.stainless import Client, ReplyLogger, body_of, logging_copy
from loop_client.errors import InvalidInput


def wrap(client: Client, recorder: Recorder) -> Client:
    if not isinstance(client, OpenAI | AsyncOpenAI):
        raise InvalidInput("Give a client of the openai package, such as OpenAI() or AsyncOpenAI().")
    unfinished: OrderedDict[str, _Response] = OrderedDict()

    def begin(options: Any) -> ReplyLogger | None:
        folder, _, name = options.url.rpartition("/")
        if options.method == "get" and folder.endswith("/responses"):
            return unfinished.get(name)
        if options.method != "post" or not options.url.endswith(("/chat/completions", "/responses")):
            return None
        body, key = body_of(options), "input" if name == "responses" else "messages"
        messages = [{"role": "user", "content": said}] if isinstance(said := body.get(key) or [], str) else said
        stored = body.get("conversation")
        stored_id = stored.get("id") if isinstance(stored, dict) else stored
        call = recorder.begin(
            messages,
            user_id=body.get("safety_identifier") or body.get("user"),
            trace_id=stored_id,
            after=body.get("previous_response_id") or stored_id or "",
            system=body.get("instructions"),
            tools=body.get("tools") or body.get("functions"),
        )
        if (helped := call.with_help(messages)) is not messages:
            options.json_data = {**options.json_data, key: helped}
        return _Response(call, stored_id, unfinished) if name == "responses" else _Completion(call)

    return logging_copy(client, recorder, begin)


class _Completion:
    """Of several choices, the first is logged."""

    def __init__(self, call: ModelCall) -> None:
        self._call, self._spent = call, dict[str, Any]()
        self._reply: list[Any] = []
        self._text, self._calls = "", list[Message]()

    def whole(self, result: Any) -> None:
        self._reply, self._spent = [result.choices[0].message], {"usage": result.usage, "model": result.model}

    def note(self, event: Any) -> None:
        self._spent |= {name: value for name in ("usage", "model") if (value := getattr(event, name, None))}
        for choice in (each for each in event.choices or [] if not each.index):
            if delta := choice.delta:  # Azure's content filter sends chunks without one
                self._text += delta.content or delta.refusal or ""
                for piece in delta.tool_calls or []:
                    self._add_to_call(piece)
            if choice.finish_reason:
                self._reply = [{"role": "assistant", "content": self._text, "tool_calls": self._calls}]

    def _add_to_call(self, piece: Any) -> None:
        """Gemini sends each call whole, with no index or always the same."""
        name, arguments = (getattr(piece.function, part, None) or "" for part in ("name", "arguments"))
        known = [each for each in self._calls if each["index"] == piece.index and piece.id in (None, "", each["id"])]
        if not known or (name and piece.index is None):
            known = [
                {"index": piece.index, "id": piece.id, "type": "function", "function": {"name": "", "arguments": ""}}
            ]
            self._calls += known
        function = known[-1]["function"]
        function.update(name=function["name"] or name, arguments=function["arguments"] + arguments)

    def end(self) -> None:
        self._call.end(self._reply, **self._spent)


class _Response:
    """One that runs in the background is logged when the agent retrieves its end."""

    def __init__(self, call: ModelCall, stored_id: str | None, unfinished: "OrderedDict[str, _Response]") -> None:
        self._call, self._stored_id, self._unfinished = call, stored_id, unfinished
        self._response: Any = None

    def whole(self, result: Any) -> None:
        self._response = result

    def note(self, event: Any) -> None:
        self._response = getattr(event, "response", None) or self._response

    def end(self) -> None:
        response = self._response
        if response and response.status in ("queued", "in_progress"):
            self._unfinished[response.id] = self
            while len(self._unfinished) > OPEN_CONVERSATIONS:
                self._unfinished.popitem(last=False)
        elif response:
            self._unfinished.pop(response.id, None)
            ids = tuple(filter(None, [response.id, self._stored_id]))
            return self._call.end(response.output or [], reply_ids=ids, usage=response.usage, model=response.model)
        return self._call.end([])
