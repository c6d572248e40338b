"""The question sets in the home: the `evaluations` asset, its check, and the test that a new config must pass."""

from collections import Counter
from datetime import timedelta
from pathlib import Path

from loop_client.results.search import RagConfig
from loop_pipeline.engine.stage import Report
from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments.evaluation.logged import logged_questions
from loop_pipeline.experiments.evaluation.measures import Estimate, difference, is_regression
from loop_pipeline.experiments.evaluation.questions import SUFFIXES, Question, read_questions, write_questions
from loop_pipeline.experiments.evaluation.scoring import Evaluator, SearchSetup
from loop_pipeline.hashing import content_id
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

FROM_LOGS = "rated searches"
"""The name of the set that is made afresh from the logs."""
_MIN_FROM_LOGS = 20
_MEMORY = timedelta(days=30)
# `loop run` may come every minute. The set from the logs is scored once a day, and again when it would be a third new.
_IS_FRESH = """
WITH (SELECT max((evaluated_at, questions)) FROM evaluation_rows WHERE question_set = {name:String}) AS last
SELECT toDate(last.1) = toDate(now('UTC')) AND 3 * count() < last.2 FROM metric_rows
WHERE toDate(last.1) = toDate(now('UTC')) AND stored_at >= toDateTime(last.1) AND accepted = 1
"""
_LATEST_AND_BEST = """
SELECT question_set, argMax(scores, evaluated_at) AS latest, argMax(scores, (score, evaluated_at)) AS best,
    argMax(evaluated_at, (score, evaluated_at)) AS best_at
FROM evaluation_rows
WHERE has({sets:Array(String)}, question_set) AND evaluated_at > {since:DateTime64(6, 'UTC')}
GROUP BY question_set, set_version
ORDER BY question_set, max(evaluated_at) DESC LIMIT 1 BY question_set
"""


def set_files(settings: Settings) -> list[Path]:
    files = (settings.folder / "evaluations").glob("[!.~]*")
    return sorted(path for path in files if path.is_file() and path.suffix.lower() in (*SUFFIXES, ".xlsx"))


def run_evaluations(store: Store, settings: Settings) -> Report:
    """Score each set with learning and without. A bad file fails the run, once the others are scored."""
    evaluator, counts, faults = Evaluator(store, settings), Counter[str](), []
    if not store.value(_IS_FRESH, name=FROM_LOGS) and len(logged := logged_questions(store)) >= _MIN_FROM_LOGS:
        counts += _record(store, evaluator, FROM_LOGS, logged)
    for path in set_files(settings):
        try:
            counts += _record(store, evaluator, path.name, read_questions(path))
        except InvalidInput as error:
            faults.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    if faults:
        raise InvalidInput(" ".join(faults))
    return Report(counts)


def _record(store: Store, evaluator: Evaluator, name: str, questions: list[Question]) -> Counter[str]:
    served, unlearned = evaluator.evaluate(questions, SearchSetup(), SearchSetup(learning=False))
    gain = served.gains_over(unlearned)["score"]
    row = {
        "question_set": name,
        "evaluated_at": store.now(),
        "set_version": content_id([question.model_dump_json() for question in questions]),
        "config_version": served.config_version,
        "embedding_model": served.embedding_model,
        "questions": len(questions),
        "k": served.k,
        **{rate: estimate.value for rate, estimate in served.rates().items()},
        "score_without_learning": unlearned.rates()["score"].value,
        "gain_low": gain.low,
        "gain_high": gain.high,
        "scores": served.values(),
    }
    store.insert("evaluation_rows", [row])
    return Counter(question_sets=1, questions=len(questions), unknown_names=len(served.unknown))


def regressions(store: Store, settings: Settings) -> list[str]:
    """A line for each set whose latest run fell short of the best one on the same questions in the last 30 days."""
    sets = [path.name for path in set_files(settings)]
    return [
        f"{row['question_set']} {_fall(change)} since {row['best_at']:%Y-%m-%d}."
        for row in store.query(_LATEST_AND_BEST, sets=sets, since=store.now() - _MEMORY)
        if is_regression(change := difference(row["latest"], row["best"]), settings.evaluation_tolerance)
    ]


def failed_set(store: Store, settings: Settings, active: RagConfig, candidate: RagConfig, others: list[str]) -> str:
    """How the candidate regresses on a set, if it does. `others` are the segments with a config of their own."""
    evaluator = Evaluator(store, settings)
    for path in set_files(settings):
        questions = read_questions(path)
        if served := [
            q for q in questions if (q.segment == active.segment if active.segment else q.segment not in others)
        ]:
            new, old = evaluator.evaluate(served, SearchSetup(candidate), SearchSetup(active))
            if is_regression(change := new.gains_over(old)["score"], settings.evaluation_tolerance):
                return f"{path.name} {_fall(change)}"
    return ""


def erase_questions(settings: Settings, traces: set[str], user_id: str = "") -> list[str]:
    """Take the questions of these traces, or of this user, out of the sets that were made from the logs.

    Returns the names of the other files that may hold some, which are left to their author.
    """
    left = []
    for path in set_files(settings):
        try:
            questions = read_questions(path)
        except InvalidInput:
            left.append(path.name)
            continue
        kept = [each for each in questions if each.trace_id not in traces and not (user_id and each.user_id == user_id)]
        if len(kept) == len(questions):
            continue
        if path.suffix != ".jsonl" or not all(each.asked_at for each in questions):
            left.append(path.name)
        elif kept:
            write_questions(path, kept)
        else:
            path.unlink()
    return left


def _fall(change: Estimate) -> str:
    return f"lost {-100 * change.value:.1f} points ({100 * change.low:+.1f} to {100 * change.high:+.1f})"
