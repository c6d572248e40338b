"""Procedures, pitfalls and examples in words, in the language of the request."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from loop_client.results.advice import Example, ExampleCall
from loop_pipeline.advice.pitfalls import Pitfall
from loop_pipeline.advice.procedures import CleanRun, LearnedProcedure

_JAPANESE = re.compile("[ぁ-ヺ]")


@dataclass(frozen=True)
class Templates:
    when: str = "When: {}"
    source: str = "{} from {}"
    example: str = "A similar task, done right: {}"
    judged: str = "A similar task, which a judge found done right: {}"
    unproven: str = "A similar task, whose outcome is not known: {}"
    invented: str = "These values are made up. Take yours from your own task and results."
    own: str = "These values are from that task. Take yours from your own task and results."
    take: str = "Take {} from the result of {}."
    first: str = "Take {} from the first record that {} returns."
    last: str = "Take {} from the last record that {} returns."
    every: str = "Take {} from every record that {} returns, with one call for each."
    each: str = "Call {} once for each record that the task is about, and for no other."
    confirm: str = "Get the user's yes before {}."
    idle: str = "If nothing meets the task's condition, change nothing. That was right in {} of the runs."
    none_found: str = "If {} finds nothing, you are done: do not call {}."
    nothing: str = "A similar task, in which rightly nothing was changed: {}"
    done: str = "If {} finds nothing, you are done: change nothing."
    unsolved: str = (
        "No run of this kind of task has made a change that was right, and {} failed. "
        "Look things up first. Unless you are sure what to change, change nothing."
    )
    only: str = "Give {} only these arguments: {}."
    yours: str = "In your task, {} takes {}."
    start: str = "Your first call is {}."
    value: str = "{tool}: {argument}={right} worked in {successes} runs, and {wrong} failed in {failures}."
    guess: str = "{tool}: never guess {argument}, which failed in {failures} runs. Get it from {source}."
    wrong_call: str = "Do not call {tool}: the {failures} runs that did all failed."
    worked: str = "{} then worked with {}={}, in that task."
    next: str = "Your next call is {}."
    fix: str = "This error was fixed before by changing {}."


_IN_JAPANESE = Templates(
    when="使う場面: {}",
    source="{} は {} から",
    example="似た依頼で成功した例: {}",
    judged="似た依頼で、自動判定が成功とした例: {}",
    unproven="似た依頼の例（成否は不明）: {}",
    invented="例の値は架空です。今回の依頼と結果にある値を使ってください。",
    own="例の値はその依頼のものです。今回の依頼と結果にある値を使ってください。",
    take="{} は {} の結果から取ります。",
    first="{} は {} の結果の最初の1件から取ります。",
    last="{} は {} の結果の最後の1件から取ります。",
    every="{} は {} の結果のすべてから取り、1件ずつ呼び出します。",
    each="{} は対象ごとに1回呼び出し、対象外には呼び出しません。",
    confirm="{} の前にユーザーの同意を得ます。",
    idle="条件に合うものがなければ何も変更しません。それが正解だった例が {} 件あります。",
    none_found="{} で何も見つからなければ、{} は呼び出さずに終了します。",
    nothing="似た依頼で、何も変更しないのが正解だった例: {}",
    done="{} で何も見つからなければ、何も変更せずに終了します。",
    unsolved=(
        "この種の依頼で正しく変更できた例はなく、{} 件が失敗しています。"
        "まず調べ、確信がなければ何も変更しないでください。"
    ),
    only="{} に渡す引数は {} だけです。",
    yours="今回の依頼では、{} に {} を渡します。",
    start="最初に {} を呼び出します。",
    value="{tool}: {argument}={right} は {successes} 件で成功し、{wrong} は {failures} 件で失敗しました。",
    guess="{tool}: {argument} を推測した {failures} 件は失敗しました。{source} で調べてください。",
    wrong_call="{tool} は呼び出さないでください。呼び出した {failures} 件はすべて失敗しました。",
    worked="そのときは {} を {}={} で呼び出しました。",
    next="次に {} を呼び出します。",
    fix="このエラーは {} を変えると解消しました。",
)


def templates_for(request: str) -> Templates:
    return _IN_JAPANESE if _JAPANESE.search(request) else Templates()


def procedure_text(example: Example, say: Templates) -> str:
    """The first line says when it applies, and each further line is a step."""
    steps = []
    for call in example.calls:
        sources = [say.source.format(name, example.calls[number - 1].name) for name, number in call.sources.items()]
        line = next((f"`{call.arguments[key]}`" for key in ("command", "cmd") if key in call.arguments), "")
        steps.append(f"{call.name}: {line}" if line else f"{call.name}({', '.join(call.arguments)})")
        steps[-1] += f": {'; '.join(sources)}" if sources else ""
    numbered = (f"{number}. {step}" for number, step in enumerate(dict.fromkeys(steps), 1))
    return "\n".join([say.when.format(example.request), *numbered])


def pitfall_text(pitfall: Pitfall, say: Templates) -> str:
    values = {"wrong": _json(pitfall.wrong), "right": _json(pitfall.right), "source": pitfall.right}
    text = getattr(say, pitfall.kind).format(**vars(pitfall) | values, failures=len(pitfall.failed))
    return text.replace(" in 1 runs,", " in 1 run,")


def step_lines(procedure: LearnedProcedure, run: CleanRun, example: Example, say: Templates, *notes: str) -> list[str]:
    """An example's calls, then the notes, then how to carry the calls over to another task."""
    return [
        *_numbered(example),
        *notes,
        *_only_lines(procedure, example, say),
        *_source_lines(example, say, procedure.picks),
        *(say.each.format(tool) for tool in example.tools if tool in procedure.repeated),
        *map(say.confirm.format, dict.fromkeys(call.tool for call in run.calls if call.confirmed)),
        *_idle_lines(procedure, example, say),
    ]


def idle_example_lines(run: CleanRun, example: Example, say: Templates) -> list[str]:
    return [
        say.nothing.format(example.request),
        *_numbered(example),
        say.invented if example.invented else say.own,
        *_source_lines(example, say, {}),
        *(say.done.format(call.tool) for call in run.calls[-1:] if call.empty),
    ]


def example_lines(procedure: LearnedProcedure, run: CleanRun, example: Example, say: Templates) -> list[str]:
    heading = say.judged if example.judged else say.example if procedure.is_proven else say.unproven
    note = say.invented if example.invented else say.own
    return [heading.format(example.request), *step_lines(procedure, run, example, say, note)]


def value_lines(example: Example, values: dict[tuple[str, str], str], say: Templates) -> list[str]:
    """`values` are from the new request, by tool and argument."""
    given = {
        call.name: [
            f"{name}={_json(values[call.name, name])}" for name in call.arguments if (call.name, name) in values
        ]
        for call in example.calls
    }
    return [say.yours.format(tool, ", ".join(pairs)) for tool, pairs in given.items() if pairs]


def _numbered(example: Example) -> list[str]:
    return [f"{number}. {_call(call)}" for number, call in enumerate(example.calls, 1)]


def _only_lines(procedure: LearnedProcedure, example: Example, say: Templates) -> list[str]:
    """Where the example itself shows them all, so that no other run's argument is named."""
    shown = {call.name: call.arguments for call in example.calls if call.arguments.keys() - call.sources.keys()}
    tools = [tool for tool in shown if procedure.only_arguments.get(tool) == shown[tool].keys()]
    return [say.only.format(tool, ", ".join(shown[tool])) for tool in tools]


def _idle_lines(procedure: LearnedProcedure, example: Example, say: Templates) -> list[str]:
    """Of a conditional task: which lookup decides whether anything is changed."""
    if not procedure.idle:
        return []
    empty = Counter(call.tool for run in procedure.idle for call in run.calls if call.empty)
    *_, last = example.tools
    lookups = [tool for tool, _ in empty.most_common() if tool in example.tools][:1]
    return [say.idle.format(len(procedure.idle)), *(say.none_found.format(name, last) for name in lookups)]


def _source_lines(example: Example, say: Templates, picks: dict[str, str]) -> list[str]:
    """Where each argument comes from."""
    sources = {name: example.calls[number - 1].name for call in example.calls for name, number in call.sources.items()}
    return [getattr(say, picks.get(name, "take")).format(name, tool) for name, tool in sources.items()]


def fix_lines(example: Example, changed: list[str], say: Templates) -> list[str]:
    """Only the arguments that were changed. An agent would copy the others, which are another task's."""
    call, lines = example.calls[-1], [say.fix.format(", ".join(changed))]
    for name in changed:
        if name in call.sources:
            lines.append(say.take.format(name, example.calls[call.sources[name] - 1].name))
        else:
            lines.append(say.worked.format(call.name, name, _json(call.arguments[name])))
    return lines + ([say.next.format(example.calls[0].name)] if len(example.calls) > 1 else [])


def _call(call: ExampleCall) -> str:
    return f"{call.name}({_json(call.arguments)})" + (f" -> {_json(call.result)}" if call.result is not None else "")


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
