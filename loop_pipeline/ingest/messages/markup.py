"""Tool calls and results that are written into a message's text: by Open WebUI, and in ShareGPT's datasets."""

import re
from html import unescape

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.messages.steps import LoggedStep, tool_call
from loop_pipeline.ingest.messages.tool_parts import read_call, tool_result
from loop_pipeline.ingest.values import decoded

# A block opens a line. One in mid-sentence or in fenced code is what the reply talks about.
_BLOCK = re.compile(
    r"^```.*?^```|^[ \t]*(?:<(?P<tag>tool_call|tool_response)>(?P<json>.*?)</(?P=tag)>"
    r'|<details type="(?P<kind>tool_calls|code_interpreter)"(?P<attributes>[^>]*)>'
    r"\s*(?:<summary>.*?</summary>)?(?P<body>.*?)</details>)",
    re.MULTILINE | re.DOTALL,
)


def split_tool_blocks(text: str) -> list[str | LoggedStep]:
    """The steps that the blocks stand for, and the texts around them."""
    pieces: list[str | LoggedStep] = []
    position = 0
    for block in _BLOCK.finditer(text) if "<tool_" in text or "<details" in text else ():
        if steps := _details(block) if block["kind"] else _tagged(block):
            pieces += [text[position : block.start()].strip(), *steps]
            position = block.end()
    return [*pieces, text[position:].strip()] if pieces else [text]


def _tagged(block: re.Match[str]) -> list[LoggedStep]:
    data = decoded(block["json"])
    named = isinstance(data, dict) and "name" in data
    if block["tag"] != "tool_response":
        return [read_call(data)] if named else []
    name, output = (data["name"], data["content"]) if named and "content" in data else ("", block["json"].strip())
    return [tool_result(name, output, None)]


def _details(block: re.Match[str]) -> list[LoggedStep]:
    given = {name: _unquoted(value) for name, value in re.findall(r'(\w+)="([^"]*)"', block["attributes"])}
    body = _unquoted(block["body"].strip())
    if block["kind"] == "code_interpreter":
        code = re.sub(r"\A```\w*\n|\n```\Z", "", body)
        call, output = tool_call("code_interpreter", {"code": code}, None), given.get("output")
    else:
        call, output = tool_call(given.get("name"), given.get("arguments"), given.get("id")), given.get("result", body)
    return [call, tool_result(call.tool_name, output, call.call_id)] if given.get("done") == "true" else [call]


def _unquoted(escaped: str) -> str:
    """Open WebUI writes a text as a JSON string, and escapes that for HTML."""
    text = unescape(escaped)
    return inner[0] if text.startswith('"') and isinstance(inner := decoded(f"[{text}]"), list) else text


def spelled_calls(content: object) -> list[LoggedStep]:
    """The content of a message whose role is `function_call`: one call or a list of them, as JSON."""
    if isinstance(content, str) and (steps := [s for s in split_tool_blocks(content) if isinstance(s, LoggedStep)]):
        return steps
    if not isinstance(calls := decoded(content), dict | list):
        raise InvalidInput('a function_call must be JSON, such as {"name": "find", "arguments": {}}')
    return list(map(read_call, calls if isinstance(calls, list) else [calls]))
