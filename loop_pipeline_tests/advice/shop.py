"""Model-written conversations of a shop's agent, and ways to learn from them."""

from loop_pipeline.advice.entries import procedure_stages
from loop_pipeline.engine.runner import LIVE, run_stage
from loop_pipeline.engine.stage import Report
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.outcomes.kinds.stages import kind_stages
from loop_pipeline.runs.stored import run_stages
from loop_pipeline_tests.knowledge.conversations import talk, tool

PROMPT = """You are the agent of a shop. The time is {n}:00.
## Cancel an order
- An order can be cancelled only while it is pending.
## Addresses
- Never change an address without the postcode.
"""
CANCEL = ["I want to cancel my order.", "Please cancel the order I placed.", "Can you cancel my order?"]
MOVE = ["I moved, please change my address.", "Can you update my delivery address?", "My address needs changing."]


def identify(n):
    return [
        "What is your email?",
        f"It is mia{n}@example.com.",
        tool("find_user", {"email": f"mia{n}@example.com"}, f"mia_{n}071"),
        tool("get_user", {"user_id": f"mia_{n}071"}, {"first_name": "Mirabel", "orders": [f"#W{n}5512"]}),
    ]


def cancel(n, *, look=True, name="cancel_order"):
    order = {"order_id": f"#W{n}5512", "item": "kettle"}
    return [
        tool("get_order", {"order_id": order["order_id"]}, order | {"status": "pending"}) if look else [],
        f"Shall I cancel order #W{n}5512?",
        "Yes, please.",
        tool(name, {"order_id": order["order_id"]}, order | {"status": "cancelled"}),
        "Your order has been cancelled.",
    ]


def move(n):
    return [
        "What is the new address?",
        f"{n}4 Larch Lane, Tromso",
        tool("modify_address", {"user_id": f"mia_{n}071", "address": f"{n}4 Larch Lane, Tromso"}, "ok"),
        "Your address has been changed.",
    ]


def visit(n, *steps, reward=None, prompt=PROMPT, **common):
    events = talk(f"t{n}", *steps, **{"user_id": f"u{n}", "day": 1 + n % 28} | common)
    events[-1]["metadata"] = {} if reward is None else {"reward": reward}
    return [events[0] | {"event_id": f"t{n}-s", "event_type": "system", "content": prompt.format(n=n)}, *events]


def cancelling(n, reward=1, **how):
    return visit(n, CANCEL[n % 3], *identify(n), *cancel(n, **how), reward=reward)


def moving(n, reward=1):
    return visit(n, MOVE[n % 3], *identify(n), *move(n), reward=reward)


def learn(store, *conversations, scope=LIVE):
    if events := [event for conversation in conversations for event in conversation]:
        log_events(store, store.settings, events)
    report = Report()
    for stages in (run_stages, kind_stages, procedure_stages):
        for stage in stages(store, store.settings):
            report.add(run_stage(store, stage, scope))
    assert not report.counts["set_aside"], store.column("SELECT error FROM ledger WHERE error != ''")
    return report.counts


def procedures(store):
    """By the last tool of each."""
    return {row["tools"][-1]: row for row in store.query("SELECT * FROM procedures")}


def tallies(store):
    return {name: (row["successes"], row["failures"], row["unknown"]) for name, row in procedures(store).items()}


def tagged(store, tag):
    return sorted(store.column("SELECT text FROM knowledge WHERE has(tags, {tag:String})", tag=tag))
