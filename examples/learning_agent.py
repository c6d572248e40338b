"""An agent that gets better as it runs: it asks for advice, and reports each outcome.

    loop up
    python examples/learning_agent.py MODEL [OPENAI_STYLE_URL]    # by default Ollama's

Nothing tells the model that this help desk spells a state `ON_HOLD` but the tool's error. Once runs have got past that
error, advice gives the spelling at once, and the tries fall to one. It needs `loop-client` and `openai`.
"""

import json
import sys
import time
from uuid import uuid4

from openai import OpenAI

from loop_client import Loop

ARGUMENTS = {"type": "object", "properties": {"ticket_id": {"type": "string"}, "state": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "set_state", "parameters": ARGUMENTS}}]


def attempt(client: OpenAI, model: str, ticket_id: str) -> int | None:
    """The number of tries that it took, or None."""
    messages = [{"role": "user", "content": f"Pause ticket {ticket_id} until the customer replies."}]
    for tries in (1, 2, 3):
        reply = client.chat.completions.create(model=model, messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            break
        call = reply.tool_calls[0]
        is_right = json.loads(call.function.arguments) == {"ticket_id": ticket_id, "state": "ON_HOLD"}
        result = "Saved." if is_right else "Error: the state is OPEN, ON_HOLD or CLOSED, and the ticket must exist."
        messages += [reply, {"role": "tool", "tool_call_id": call.id, "content": result}]
        if is_right:
            client.chat.completions.create(model=model, messages=messages, tools=TOOLS, max_tokens=20)
            return tries
    return None


def main(model: str, url: str = "http://127.0.0.1:11434/v1", tasks: int = 6, pause: float = 30) -> None:
    loop, openai = Loop(), OpenAI(base_url=url, api_key="none")
    for number in range(tasks):
        trace_id = uuid4().hex
        client = loop.wrap_openai(openai, trace_id=trace_id, user_id="help-desk", advise=True)
        tries = attempt(client, model, f"T-{4100 + 37 * number}")
        loop.outcome(trace_id, reward=int(tries is not None))
        print(f"Task {number + 1}:", f"done on try {tries}" if tries else "failed")
        time.sleep(pause)  # while the pipeline learns


if __name__ == "__main__":
    main(*sys.argv[1:3])
