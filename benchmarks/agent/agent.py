"""A plain tool loop, for any model behind an OpenAI-style API. Ollama has one at `/v1`."""

import csv
import io
import json
from dataclasses import dataclass
from typing import Any, Protocol

from openai import OpenAI

from benchmarks.agent import workbench
from benchmarks.agent.sandbox import Office
from benchmarks.agent.workbench import Task

SYSTEM = (
    "Today's date is Thursday, 2023-11-30 and the current time is 00:00:00. Meetings must not start before 9am or end "
    "after 6pm. Do the user's task with the tools, one call at a time, and then call finish."
)
_FINISH = {"name": "finish", "description": "Ends the task.", "parameters": {"type": "object", "properties": {}}}
_MOST_STEPS, _MOST_REPLY_TOKENS, _MOST_ROWS = 8, 160, 12
_NOT_SHOWN = ("notes", "customer_phone")


class Help(Protocol):
    def before(self, task: Task) -> str:
        """What stands before the request."""

    def after_error(self, task: Task, name: str, arguments: dict[str, Any], error: str) -> str:
        """What follows a tool's refusal."""


@dataclass(frozen=True)
class Agent:
    client: OpenAI
    model: str
    prefill: str = ""
    """Each reply is begun with it, which keeps a small model from thinking aloud. The call is then read as text."""

    def run(self, task: Task, helper: Help) -> tuple[list[dict[str, Any]], int]:
        """The messages, and the tokens of the last request and its reply. It stops at a call that it has just made."""
        office, last, tokens = Office(), None, 0
        tools = [*workbench.definitions(task.domain), {"type": "function", "function": _FINISH}]
        request = f"{advice}\n\nYour task: {task.query}" if (advice := helper.before(task)) else task.query
        messages: list[Any] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": request}]
        for step in range(_MOST_STEPS):
            reply = self.client.chat.completions.create(
                model=self.model,
                messages=[*messages, {"role": "assistant", "content": self.prefill}] if self.prefill else messages,
                tools=tools,
                tool_choice="none" if self.prefill else "required",
                stop=["</tool_call>"] if self.prefill else None,
                parallel_tool_calls=False,
                temperature=0,
                max_tokens=_MOST_REPLY_TOKENS,
            )
            tokens = reply.usage.total_tokens
            if not (call := _call_in(reply.choices[0].message)) or call == last or call[0] == "finish":
                break
            last, result = call, office.call(*call)
            shown = _as_text(result)
            if office.refused and (fix := helper.after_error(task, *call, shown)):
                shown += f"\n{fix}"
            made = {
                "id": f"c{step}",
                "type": "function",
                "function": {"name": call[0], "arguments": json.dumps(call[1])},
            }
            messages.append({"role": "assistant", "content": None, "tool_calls": [made]})
            messages.append({"role": "tool", "tool_call_id": made["id"], "name": call[0], "content": shown})
        return messages, tokens


def _call_in(message: Any) -> workbench.Call | None:
    """None for a reply in words, and for arguments that the limit of tokens cut off."""
    try:
        if message.tool_calls:
            return message.tool_calls[0].function.name, json.loads(message.tool_calls[0].function.arguments or "{}")
        call, _ = json.JSONDecoder().raw_decode(message.content[message.content.index("{") :])
        return str(call["name"]), dict(call.get("arguments") or {})
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _as_text(result: Any) -> str:
    """Records as CSV, which takes half the tokens of JSON."""
    if isinstance(result, str):
        return result
    if not (isinstance(result, list) and result and isinstance(result[0], dict)):
        return json.dumps(result)
    columns = [name for name in result[0] if name not in _NOT_SHOWN]
    table = csv.DictWriter(text := io.StringIO(), columns, extrasaction="ignore", lineterminator="\n")
    table.writeheader()
    table.writerows(result[:_MOST_ROWS])
    return text.getvalue().strip()
