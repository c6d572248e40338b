"""Procedures and pitfalls in words, in the language of the requests."""

import re
from dataclasses import astuple, dataclass

from loop_pipeline.advice.procedures.model import AGENT, USER
from loop_pipeline.advice.procedures.pitfalls import Difference, Pitfall
from loop_pipeline.advice.procedures.procedure import Call, Procedure

_JAPANESE = re.compile("[ぁ-ヺ]")


@dataclass(frozen=True)
class Templates:
    when: str = "When: {}"
    example: str = 'as in "{}"'
    needs: str = "the task needs {}"
    only_looks: str = "the task needs {} and changes nothing"
    repeated: str = " (once for each)"
    confirm: str = "Get the user's yes first"
    confirm_what: str = "Read out {} and get the user's yes first"
    user: str = "{} from the user"
    agent: str = "{} worked out by you"
    result: str = "{} from {}"
    either: str = " or "
    the_user: str = "the user"
    pitfall: str = "Pitfall ({}): {}"
    called: str = "failed runs called {}, and successful runs of the same task did not."
    needless: str = "failed runs called {} where successful runs of the same task changed nothing. Check the rules."
    skipped: str = "failed runs left out {}, which successful runs of the same task called."
    unconfirmed: str = "failed runs called {} without the user's yes, which successful runs got first."
    guessed: str = "failed runs called {} with a {} that neither the user nor a result had given."
    wrong: str = "an annotator marked a call of {} as wrong."
    instead: str = " Call {} instead."
    arguments: str = " Check {}."
    reason: str = " Reason: {}"
    record: str = "Runs so far: {} succeeded, {} failed."
    untried: str = "No run has succeeded with it yet, so check each step against the rules."
    pitfalls: str = "Pitfalls:"


_IN_JAPANESE = Templates(
    when="使う場面: {}",
    example="例「{}」",
    needs="{} が必要なとき",
    only_looks="{} だけで済み、何も変更しないとき",
    repeated="（対象ごとに）",
    confirm="先にユーザーの同意を得る",
    confirm_what="先に {} を伝え、ユーザーの同意を得る",
    user="{} はユーザーから",
    agent="{} は自分で決める",
    result="{} は {} から",
    either=" または ",
    the_user="ユーザー",
    pitfall="注意（{}）: {}",
    called="失敗した対応は {} を呼び出しました。同じ依頼で成功した対応は呼び出していません。",
    needless="失敗した対応は {} を呼び出しました。同じ依頼で成功した対応は、何も変更していません。",
    skipped="失敗した対応は {} を省きました。同じ依頼で成功した対応は呼び出しています。",
    unconfirmed="失敗した対応は、ユーザーの同意を得ずに {} を呼び出しました。",
    guessed="失敗した対応は、{} の {} に、ユーザーにも結果にもない値を使いました。",
    wrong="アノテーターが {} の呼び出しを誤りとしました。",
    instead="代わりに {} を呼び出してください。",
    arguments="{} を確認してください。",
    reason="理由: {}",
    record="成功 {} 回、失敗 {} 回。",
    untried="まだ成功した例がありません。各手順をルールと照らし合わせてください。",
    pitfalls="注意:",
)
_LANGUAGES = Templates(), _IN_JAPANESE
_OPENINGS = tuple(each.partition("{}")[0] for say in _LANGUAGES for each in (say.when, say.pitfall))
_PIECES = {piece for say in _LANGUAGES for each in astuple(say) for piece in each.split("{}") if piece}
_FIXED_WORDS = re.compile("|".join(map(re.escape, sorted(_PIECES, key=len, reverse=True))))


def without_fixed_words(text: str) -> str:
    """With dots for the words that all procedures and pitfalls have. Any other text stays as it is."""
    return _FIXED_WORDS.sub(lambda words: "." * len(words[0]), text) if text.startswith(_OPENINGS) else text


def templates_for(*texts: str) -> Templates:
    return _IN_JAPANESE if 2 * sum(bool(_JAPANESE.search(text)) for text in texts) > len(texts) else Templates()


def procedure_text(procedure: Procedure) -> str:
    """The first line says when it applies, and each further line is a step."""
    say = _templates(procedure)
    needs = say.needs if procedure.examples[0].run.changes else say.only_looks
    when = [procedure.purpose or needs.format(_names(procedure)), *map(say.example.format, procedure.quotes)]
    steps = (f"{number}. {_step(call, say)}" for number, call in enumerate(procedure.calls, 1))
    return "\n".join([say.when.format(", ".join(when)), *steps])


def pitfall_text(pitfall: Pitfall, procedure: Procedure) -> str:
    say = _templates(procedure)
    if isinstance(what := pitfall.what, Difference):
        text = getattr(say, what.kind).format(_name(what.action), what.argument)
    else:
        action, review = what
        details = (
            (say.instead, review.instead),
            (say.arguments, ", ".join(review.arguments)),
            (say.reason, review.reason),
        )
        text = say.wrong.format(_name(action)) + "".join(form.format(value) for form, value in details if value)
    return say.pitfall.format(_names(procedure), text)


def _step(call: Call, say: Templates) -> str:
    if call.line:
        text = f"{call.tool}: `{call.line}`"
    else:
        by_source: dict[tuple[str, ...], list[str]] = {}
        for name, sources in call.sources.items():
            by_source.setdefault(sources, []).append(name)
        told = "; ".join(_source(", ".join(names), sources, say) for sources, names in by_source.items())
        text = call.tool + say.repeated * call.repeated + f": {told}" * bool(told)
    if call.confirmed is None:
        return text
    return f"{text}. {say.confirm_what.format(', '.join(call.confirmed)) if call.confirmed else say.confirm}"


def _source(names: str, sources: tuple[str, ...], say: Templates) -> str:
    if sources in ((USER,), (AGENT,)):
        return (say.user if sources == (USER,) else say.agent).format(names)
    return say.result.format(names, say.either.join(say.the_user if each == USER else each for each in sources))


def _templates(procedure: Procedure) -> Templates:
    return templates_for(*(each.run.request for each in procedure.examples))


def _names(procedure: Procedure) -> str:
    return ", ".join(_name(call.action) for call in procedure.calls if call.action in procedure.goal)


def _name(action: str) -> str:
    return f"`{action.partition(': ')[2]}`" if ": " in action else action
