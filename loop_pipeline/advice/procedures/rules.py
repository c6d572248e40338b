"""The operator's rules, from system prompts and tool descriptions, and the procedures that each bears on."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from loop_pipeline.advice.procedures.model import Example
from loop_pipeline.advice.procedures.requests import TermSpace
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.values import fields, is_code
from loop_pipeline.text import wording
from loop_pipeline.text.comparison import sentences, statement_key
from loop_pipeline.text.masking import mask

MOST_CITED = 4
_HEADING = re.compile(r"#+\s*(.*)|【(.*)】|\*\*([^*]*)\*\*:?")
_BULLET = re.compile(r"^(?:[-*•・]|\d{1,2}[.)])\s*")
_INJECTED = re.compile(r"<(/?)(?:advice|memor(?:y|ies)|context|documents?|user[\w-]*)\b[^<>]{0,200}>", re.IGNORECASE)
_LONGEST_RULE = 600
_LEAST_FIT = 0.15


@dataclass(frozen=True)
class Rule:
    text: str
    owner: str
    examples: list[Example]
    """Runs that were under it, newest first."""

    @property
    def knowledge_id(self) -> str:
        return content_id("rule", self.owner, statement_key(self.text))


def descriptions_in(trace: Run) -> dict[str, str]:
    tools = (tool for tool in trace.tools if isinstance(tool, dict)) if isinstance(trace.tools, list) else ()
    functions = (function for tool in tools if isinstance(function := tool.get("function", tool), dict))
    return {str(each.get("name")): text for each in functions if (text := str(each.get("description") or "").strip())}


def rules_in(trace: Run) -> list[str]:
    """Each under its heading, or its tool's name. A line that names one of the conversation's records is no rule."""
    prompts = dict.fromkeys(event.content for event in trace.events if event.event_type == "system")
    found = [rule for prompt in prompts for rule in _rules(prompt, "")]
    found += [rule for tool, text in descriptions_in(trace).items() for rule in _rules(text, tool)]
    codes = {value for call in trace.calls for _, value in fields(call.arguments) if is_code(value)}
    codes |= {trace.user_id}
    return sorted({rule for rule in found if codes.isdisjoint(re.findall(r"[\w#-]+", rule, re.ASCII))})


@lru_cache(maxsize=256)
def _rules(text: str, heading: str) -> tuple[str, ...]:
    """What is said in the words of a rule, outside code and the blocks that an agent fills anew for each user."""
    found, skipping, in_code = [], False, False
    for line in map(str.strip, text.splitlines()):
        tags = _INJECTED.findall(line)
        skipping, in_code = tags[-1] == "" if tags else skipping, in_code != line.startswith("```")
        if tags or skipping or in_code:
            continue
        if title := _HEADING.fullmatch(line):
            heading = "".join(filter(None, title.groups()))[:80]
            continue
        said = [each for each in sentences(_BULLET.sub("", line)) if wording.LAYS_DOWN_A_RULE.search(each)]
        whole = " ".join(said)
        for rule in [whole] if len(whole) <= _LONGEST_RULE else said:
            if 8 < len(rule) <= 3 * _LONGEST_RULE and not re.search(r"\[(?:NAME|SECRET|CARD)", rule := mask(rule)):
                found.append(f"{mask(heading)}: {rule}" if heading else rule)
    return tuple(found)


def standing_rules(by_unit: dict[str, list[str]], examples: list[Example]) -> list[Rule]:
    """Each once. What only one user's prompts held is that user's, and a rule with a newer figure ends the older."""
    newest_first = sorted(examples, key=lambda each: (each.occurred_at, each.unit_id), reverse=True)
    conversations = [each for each in {each.unit_id: each for each in newest_first}.values() if by_unit[each.unit_id]]
    seen = defaultdict(list)
    for example in conversations:
        for text in by_unit[example.unit_id]:
            seen[text].append(example)
    versions = defaultdict(list)
    for text, under in sorted(seen.items()):
        users = {each.user_id for each in under}
        # Where nobody is named, only a second conversation shows that a line was not written for the first.
        if users != {""} or len(under) > 1 or len(conversations) == 1:
            rule = Rule(text, min(users) if len(users) == 1 else "", under)
            versions[rule.owner, re.sub(r"\d+", "0", text)].append(rule)
    standing = (
        rule
        for group in versions.values()
        for latest_start in [max(other.examples[-1].occurred_at for other in group)]
        for rule in group
        if rule.examples[0].occurred_at >= latest_start
    )
    return list({rule.knowledge_id: rule for rule in standing}.values())


class RuleIndex:
    """A rule bears on a task by its own terms, by those of its heading, and by those of its whole section."""

    def __init__(self, rules: list[Rule]) -> None:
        self._rules = rules
        self._units = [{each.unit_id for each in rule.examples} for rule in rules]
        headings = [rule.text.partition(": ")[0][:80] for rule in rules]
        sections = defaultdict(list)
        for heading, rule in zip(headings, rules, strict=True):
            sections[heading].append(rule.text)
        self._space = TermSpace([rule.text for rule in rules])
        by_section = self._space.vectors(" ".join(texts) for texts in sections.values())
        places = {heading: place for place, heading in enumerate(sections)}
        by_rule = self._space.vectors(rule.text for rule in rules) + self._space.vectors(headings)
        self._vectors = by_rule / 2 + by_section[np.array([places[heading] for heading in headings], int)]

    def bearing_on(self, tools: set[str], profile: dict[str, float], units: set[str]) -> list[str]:
        """Of the rules that these conversations were under: those that name a tool, then those in the task's terms."""
        scored = []
        for rule, under, fit in zip(self._rules, self._units, self._vectors @ self._space.dense(profile), strict=True):
            named = any(tool in rule.text for tool in tools if not tool.isalpha() or rule.text.startswith(f"{tool}:"))
            if (named or fit >= _LEAST_FIT) and not units.isdisjoint(under):
                scored.append((named, fit, rule))
        best = max((fit for _, fit, _ in scored), default=0)
        scored.sort(key=lambda each: (bool(each[2].owner), not each[0], -each[1], each[2].text))
        return [rule.knowledge_id for named, fit, rule in scored if named or fit >= best / 2][: 5 * MOST_CITED]
