"""Logs the calls of an `anthropic` client's Messages API, streamed or not, sync or async."""

import json
from typing import Any

from loop_client.adapters.conversations import Message, ModelCall, Recorder
from loop_client.adapters.stainless import Client, ReplyLogger, body_of, logging_copy
from loop_client.errors import InvalidInput
from loop_client.values import to_json


def wrap(client: Client, recorder: Recorder) -> Client:
    if not all(hasattr(client, name) for name in ("messages", "request", "copy")):  # Bedrock's has no common base
        raise InvalidInput("Give a client of the anthropic package, such as Anthropic() or AsyncAnthropic().")

    def begin(options: Any) -> ReplyLogger | None:
        if options.method != "post" or not options.url.partition("?")[0].endswith("/v1/messages"):
            return None
        body = body_of(options)
        user_id = (body.get("metadata") or {}).get("user_id")
        call = recorder.begin(body["messages"], user_id=user_id, system=body.get("system"), tools=body.get("tools"))
        options.json_data = {**options.json_data, "messages": call.with_help(body["messages"])}
        return _Message(call)

    return logging_copy(client, recorder, begin)


class _Message:
    def __init__(self, call: ModelCall) -> None:
        self._call, self._is_whole = call, False
        self._message: Message = {}

    def whole(self, result: Any) -> None:
        self._message, self._is_whole = json.loads(to_json(result)), True

    def note(self, raw: Any) -> None:
        event = json.loads(to_json(raw))
        if event["type"] == "message_start":
            self._message = event["message"]
        elif event["type"] == "content_block_start":
            self._message["content"].append(event["content_block"])
        elif event["type"] == "content_block_delta":
            block = self._message["content"][event["index"]]
            for key in event["delta"].keys() & {"text", "thinking", "partial_json"}:
                block[key] = block.get(key, "") + event["delta"][key]
        elif event["type"] == "message_delta":
            self._message["usage"] |= event.get("usage", {})
            self._is_whole = True

    def end(self) -> None:
        if not self._is_whole:
            return self._call.end([])
        for block in self._message["content"]:
            if arguments := block.pop("partial_json", ""):
                block["input"] = json.loads(arguments)
        reply = {"role": "assistant", "content": self._message["content"]}
        return self._call.end([reply], usage=self._message.get("usage"), model=self._message.get("model"))
