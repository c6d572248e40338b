"""Assembles the spans of one trace, in any order, into one conversation with no step repeated."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise

from loop_pipeline.ingest.messages.steps import LoggedStep
from loop_pipeline.ingest.messages.usage import add_usage
from loop_pipeline.ingest.otel.logs import with_logs_merged
from loop_pipeline.ingest.otel.spans import Span
from loop_pipeline.ingest.otel.transcript import Transcript, TranscriptStep, without_spaces
from loop_pipeline.ingest.values import as_json, as_text, decoded

_TOOL_STEPS = ("tool_call", "tool_result")
_RETOLD = re.compile(r"(Observation|Call id|Calling tools):")  # tool use that a ReAct agent retells as messages
_SHORTEST_QUOTED_QUESTION = 10  # a shorter one may turn up inside a prompt by chance


def assemble(spans: list[Span], *, with_history: bool = True) -> list[TranscriptStep]:
    """The steps, with rising times. Without `with_history`, what an earlier trace of the session told is left out."""
    spans = with_logs_merged(spans)
    assembler = _Assembler(sorted(spans, key=lambda span: (span.start, span.end, span.span_id)))
    entries = assembler.run().entries
    if not with_history:
        past = entries[: next((at for at, entry in enumerate(entries) if entry.observed), len(entries))]
        told = [at for at, entry in enumerate(past) if entry.step.event_type in ("system", "llm_response", "tool_call")]
        entries = entries[max(told, default=-1) + 1 :]
    if not entries:
        return []
    if tools := next((span.tools for span in sorted(spans, key=lambda s: (s.start, s.span_id)) if span.tools), None):
        entries[0].step.metadata["tools"] = tools
    assembler.attach_usage(entries)
    scores = sorted((span for span in spans if span.kind == "score" and span.outputs), key=_weight)
    entries += [TranscriptStep(span.outputs[0], entries[-1].time) for span in scores]
    for before, entry in pairwise(entries):
        entry.time = max(entry.time, before.time + timedelta(microseconds=1))
    return entries


def _weight(score: Span) -> tuple[object, ...]:
    """The last feedback on a turn counts. That is a person's newest, or else an evaluator's objection."""
    [step] = score.outputs
    if step.metadata["score"].get("source") == "EVAL":
        return 0, step.content == "negative", score.span_id
    return 1, score.start, step.content == "negative", score.span_id


def _texts(steps: list[LoggedStep], event_type: str) -> list[str]:
    return [step.content for step in steps if step.event_type == event_type]


def _works_for(model: Span, tool: Span) -> bool:
    """Some instrumentations put an agent that serves as a tool beside the tool's span, and not under it."""
    if not tool.start <= model.start < model.end <= tool.end:
        return False
    arguments = without_spaces(as_text(decoded(tool.inputs[0].content)))
    return any(without_spaces(as_json(text)[1:-1]) in arguments for text in _texts(model.inputs, "user_input")[-1:])


def _is_same_call(earlier: Span, later: Span, key: str) -> bool:
    if later.start >= earlier.end or earlier.usage[key] != later.usage[key]:
        return False
    one, other = (
        [without_spaces(step.content) for step in span.inputs[-1:] + span.outputs] for span in (earlier, later)
    )
    return one == other


class _Assembler:
    """Model and tool spans give the agent's steps. A run, the outermost span with a question, gives the user's."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = spans
        self.transcript = Transcript()
        self.calls: dict[str, TranscriptStep] = {}
        by_id = {span.span_id: span for span in spans}
        self.above: dict[str, dict[str, Span]] = {}
        for span in spans:
            above = self.above[span.span_id] = {}
            parent = by_id.get(span.parent_id)
            while parent and parent is not span and parent.span_id not in above:
                above[parent.span_id] = parent
                parent = by_id.get(parent.parent_id)
        models = [span for span in spans if span.kind == "model" and span.holds_conversation]
        for tool in (span for span in spans if span.kind == "tool"):
            for model in (model for model in models if _works_for(model, tool)):
                self.above[model.span_id][tool.span_id] = tool
        wrappers = {span_id for span in models if not self.in_tool(span) for span_id in self.above[span.span_id]}
        self.models = [span for span in models if span.span_id not in wrappers]

    def in_tool(self, span: Span) -> bool:
        """What a tool's own agent says is no part of the conversation. The tools that it calls are."""
        return any(above.kind == "tool" for above in self.above[span.span_id].values())

    def run(self) -> Transcript:
        moments: list[tuple[datetime, datetime, Callable[[], object]]] = []
        runs = self.runs()
        run_of = {model.span_id: run for run, models in runs if self.is_quoted(run, models) for model in models}
        for run, models in runs:
            moments.append((run.start, run.start, partial(self.open, run, models)))
        for span in self.models:
            moments.append((span.start, span.end, partial(self.call_model, span, run_of.get(span.span_id))))
        tools = [span for span in self.spans if span.kind == "tool" and not self.is_duplicate(span)]
        moments += [(span.start, span.end, partial(self.start_tool, span)) for span in tools]
        inner_first = sorted(tools, key=lambda span: -len(self.above[span.span_id]))
        moments += [(span.end, span.end, partial(self.end_tool, span)) for span in inner_first]
        for run, models in runs:
            end = max(span.end for span in [run, *models])
            moments.append((end, end, partial(self.close, run, models)))
        for _, _, act in sorted(moments, key=lambda moment: moment[:2]):
            act()
        return self.transcript

    def attach_usage(self, entries: list[TranscriptStep]) -> None:
        """A call's usage goes to the first step that it put out or, where none is kept, to the step before its end."""
        said = [entry for entry in entries if entry.step.event_type in ("llm_response", "tool_call", "error")]
        for key in ("usage", "cost", "model"):
            for span in self.reporting(key):
                own = next((entry for entry in said if entry.time == span.end), None)
                before = next((entry for entry in reversed(entries) if entry.time <= span.end), entries[0])
                if own or key != "model":
                    add_usage((own or before).usage, {key: span.usage[key]})
        outer_first = sorted(self.spans, key=lambda span: len(self.above[span.span_id]))
        if version := next((span.agent_version for span in outer_first if span.agent_version), None):
            entries[0].usage["agent_version"] = version

    def reporting(self, key: str) -> list[Span]:
        """One span for each call: the innermost, and the first of two instrumentations that stand side by side."""
        spans = [span for span in self.spans if key in span.usage]
        spans = [span for span in spans if span.kind == "model"] or spans
        outer = {span_id for span in spans for span_id in self.above[span.span_id]}
        kept: list[Span] = []
        for span in (span for span in spans if span.span_id not in outer):
            if not any(_is_same_call(other, span, key) for other in kept):
                kept.append(span)
        return kept

    def runs(self) -> list[tuple[Span, list[Span]]]:
        """Each run with its model calls. In a trace that has model calls, a span that makes none is no run."""
        models = [span for span in self.models if not self.in_tool(span)]
        leaves = {span.span_id for span in self.models}
        asked = {
            span.span_id: span
            for span in self.spans
            if span.span_id not in leaves and _texts(span.inputs, "user_input") and not self.in_tool(span)
        }
        outermost = [span for span in asked.values() if asked.keys().isdisjoint(self.above[span.span_id])]
        runs = [(run, [model for model in models if run.span_id in self.above[model.span_id]]) for run in outermost]
        return [(run, inner) for run, inner in runs if inner or not models]

    def is_duplicate(self, tool: Span) -> bool:
        """Whether it is a second instrumentation's span for the same call."""
        outer = (span for span in self.above[tool.span_id].values() if span.kind == "tool")
        return any(span.inputs[0].tool_name == tool.inputs[0].tool_name for span in outer)

    @staticmethod
    def is_quoted(run: Span, models: list[Span]) -> bool:
        """Whether the run's input reached a model, which tells a user's question from a function's argument."""
        question = without_spaces(_texts(run.inputs, "user_input")[-1])
        prompts = (without_spaces(step.content) for model in models for step in model.inputs)
        if len(question) < _SHORTEST_QUOTED_QUESTION:
            return question in prompts
        return any(question in prompt for prompt in prompts)

    def open(self, run: Span, models: list[Span]) -> None:
        prompts = [step for model in models for step in model.inputs]
        self.transcript.add_history(
            [step for step in run.inputs + prompts if step.event_type == "system"][:1], run.start
        )
        if self.is_quoted(run, models) or not _texts(prompts, "user_input"):
            # Some runs record as their input all that was said by their end.
            asked = max(at for at, step in enumerate(run.inputs) if step.event_type == "user_input")
            self.transcript.add_history(run.inputs[: asked + 1] if models else run.inputs, run.start)

    def call_model(self, span: Span, run: Span | None) -> None:
        inputs, outputs = span.inputs, span.outputs
        if self.calls:
            inputs = [step for step in inputs if step.event_type in _TOOL_STEPS or not _RETOLD.match(step.content)]
        if self.in_tool(span):
            inputs, outputs = (
                [step for step in steps if step.event_type in _TOOL_STEPS] for steps in (inputs, outputs)
            )
        elif run:
            inputs = self.without_prompts(inputs, _texts(run.inputs, "user_input"))
        self.transcript.add_history(inputs, span.start)
        self.transcript.add_output(outputs, span.end)
        if span.error and not self.in_tool(span):
            self.transcript.add(LoggedStep("error", span.error), span.end)

    def without_prompts(self, history: list[LoggedStep], asked: list[str]) -> list[LoggedStep]:
        """An agent sends its templates in the user's name. Keep what the user said, in place of what quotes it."""
        known = set(map(without_spaces, asked))
        quoted = without_spaces(asked[-1]) not in map(without_spaces, _texts(history, "user_input"))
        own = {entry.step.content for entry in self.transcript.of("llm_response") if entry.observed}
        kept = []
        for before, step, after in zip([None, *history], history, [*history[1:], None], strict=False):
            replies = before and before.event_type == "llm_response"
            was_answered = after and after.event_type == "llm_response" and after.content not in own
            if step.event_type != "user_input" or without_spaces(step.content) in known:
                kept.append(step)
            elif quoted and without_spaces(asked[-1]) in without_spaces(step.content):
                kept.append(replace(step, content=asked[-1]))
                quoted = False
            elif replies or was_answered:
                kept.append(step)
        return kept

    def start_tool(self, span: Span) -> None:
        self.calls[span.span_id] = self.transcript.claim_call(span.inputs[0], span.start)

    def end_tool(self, span: Span) -> None:
        [result] = span.outputs
        self.transcript.add_result(
            self.calls[span.span_id], replace(result, content=result.content or span.error), span.end
        )

    def close(self, run: Span, models: list[Span]) -> None:
        """Keep as the last response the one that the run put out, since the user got that one."""
        transcript = self.transcript
        answer = run.outputs[-1] if run.outputs and run.outputs[-1].event_type == "llm_response" else None
        if not any(model.outputs for model in models):
            transcript.add_history(run.outputs, run.end)
        elif answer:
            own = [entry for entry in transcript.of("llm_response") if entry.observed and entry.time >= run.start]
            if same := [entry for entry in own if without_spaces(entry.step.content) == without_spaces(answer.content)]:
                asides = own[own.index(same[-1]) + 1 :]  # such as a title, or a guardrail's verdict
                if transcript.of("user_input")[-1].time <= same[-1].time:
                    transcript.entries = [entry for entry in transcript.entries if entry not in asides]
            elif transcript.entries[-1].step.event_type != "llm_response":
                transcript.add(answer, run.end)
        if run.error and not transcript.of("error"):
            transcript.add(LoggedStep("error", run.error), run.end)
