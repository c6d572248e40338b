"""Sharing, memory and advice under default settings, in several languages and with all scenarios in one store."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from benchmarks.corpora import run_assets
from loop_pipeline import Loop
from loop_pipeline_tests.knowledge.conversations import talk, tool

SCENARIOS = yaml.safe_load(Path(__file__).with_name("scenarios.yaml").read_bytes())


def events_of(number, scenario):
    for place, conversation in enumerate(scenario["conversations"]):
        steps = [step if isinstance(step, str) else tool(*step) for step in conversation["say"]]
        for copy, user in enumerate(conversation["users"]):
            events = talk(f"s{number}-{place}-{copy}", *steps, user_id=user)
            events[-1]["metadata"] = {"reward": conversation.get("reward")}
            start = datetime.now(UTC) - timedelta(days=30 - 3 * place, minutes=-copy)
            yield from (event | {"timestamp": start + timedelta(seconds=n)} for n, event in enumerate(events))


def faults(loop, check):
    if "search" in check:
        texts = [hit.text for hit in loop.search(check["search"], user_id=check["user"]).hits]
    else:
        advice = loop.advise(check["advise"], user_id=check["user"])
        texts = [" ".join(each.tools) for each in advice.procedures] if check.get("tools") else [advice.text]
    served, first = "\n".join(texts), "".join(texts[:1])
    wrong = [word for word in check.get("has", []) if word not in served]
    wrong += [word for word in check.get("never", []) if word in served]
    return [(check, texts)] if wrong or any(word not in first for word in check.get("first", [])) else []


def test_every_scenario_holds(store):
    loop = Loop()
    loop.log([event for each in enumerate(SCENARIOS) for event in events_of(*each)])
    run_assets(store)
    found = [fault for scenario in SCENARIOS for check in scenario["checks"] for fault in faults(loop, check)]
    assert not found, "\n".join(map(str, found))
