"""Runs a segment's logged searches again, to propose a better threshold, keyword weight or `top_k`."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from loop_client.results.search import Hit, RagConfig
from loop_pipeline.experiments.tuning.choice import ChosenValue, choose, mean_worth, threshold_worth, top_k_worth
from loop_pipeline.experiments.tuning.history import ConfigHistory
from loop_pipeline.experiments.tuning.rules import Proposal
from loop_pipeline.knowledge.visibility import Viewer
from loop_pipeline.search.config.versions import THRESHOLD_FLOOR, THRESHOLD_START, differences
from loop_pipeline.search.searcher import Searcher
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

_RECENT, _RATED_PER_STEP = 600, 200
_NEW_SHARE = 0.1  # of the window's searches, before they are replayed again
_KEYWORD_WEIGHTS = (0.25, 0.5, 1, 1.5, 2.5)

_LOGGED = """
FROM metric_rows FINAL
WHERE created_at >= {since:DateTime64(6, 'UTC')} AND created_at < {until:DateTime64(6, 'UTC')}
    AND (empty({only:Array(String)}) OR has({only:Array(String)}, segment))
    AND NOT has({without:Array(String)}, segment)
    AND has({versions:Array(String)}, rag_config_version) AND NOT overridden
    AND trimBoth(query) != '' AND lengthUTF8(query) <= {longest:UInt64} AND hits = length(retrieved_scores)
"""
_COUNTS = f"""
SELECT count() AS total,
    countIf(revision > (SELECT max(replayed_at) FROM replays WHERE segment = {{history:String}})) AS new
{_LOGGED}
"""
_SEARCHES = f"""
SELECT query, user_id, trace_id, segment, retrieved_ids, used_ids, created_at,
    if(user_id IN ('', {{default_user:String}}), trace_id, user_id) AS unit,
    arrayMax(retrieved_scores) AS score, ifNull(2 * accepted - 1, 0) AS verdict,
    row_number() OVER (ORDER BY created_at DESC, trace_id, metric_id) <= {_RECENT} AS recent
{_LOGGED}
QUALIFY recent OR verdict != 0 AND row_number() OVER (
    PARTITION BY floor(score * 20), verdict != 0 ORDER BY created_at DESC, trace_id, metric_id
) <= {_RATED_PER_STEP}
ORDER BY created_at, trace_id, metric_id
"""


@dataclass(frozen=True)
class _LoggedSearch:
    query: str
    user_id: str
    trace_id: str
    segment: str
    unit: str
    retrieved_ids: list[str]
    used_ids: list[str]
    created_at: datetime
    score: float
    verdict: int
    recent: bool


def propose_by_replay(store: Store, history: ConfigHistory, served_by: str, settings: Settings) -> Proposal | None:
    """One value at a time, and only once enough searches have come, or been rated, since the last replay."""
    active = history.active
    alike = [
        name
        for name, version in history.versions.items()
        if not differences(version, active).keys() & {"embedding_model", "keyword_weight", "tag_filter"}
    ]
    window = asdict(history.searches(history.now - timedelta(settings.tuning_window_days)))
    logged = window | {"versions": [served_by, *alike], "longest": settings.max_query_chars}
    counts = store.query(_COUNTS, history=history.head.segment, **logged)[0]
    if counts["new"] < max(settings.replay_min_searches, _NEW_SHARE * counts["total"]):
        return None
    replay = _Replay(
        store, history, store.rows(_LoggedSearch, _SEARCHES, default_user=settings.default_user, **logged), settings
    )
    proposal = replay.threshold() or replay.keyword_weight() or replay.top_k()
    store.insert("replays", [{"segment": history.head.segment, "replayed_at": history.now}])
    return proposal


class _Replay:
    """Searches with the votes from before the recent searches, so that none is helped by its own."""

    def __init__(self, store: Store, history: ConfigHistory, searches: list[_LoggedSearch], settings: Settings) -> None:
        self._active, self._searches, self._settings = history.active, searches, settings
        self._memory = history.memory(settings.tuning_memory_days)
        self._present = Proposal.of(history.active)
        self._recent = [search for search in searches if search.recent]
        self._searcher = Searcher(store, settings, votes_before=self._recent[0].created_at)

    def threshold(self) -> Proposal | None:
        present = self._active.similarity_threshold
        floor = THRESHOLD_FLOOR if self._settings.threshold_floor is None else self._settings.threshold_floor
        steps = np.arange(floor, self._settings.threshold_ceiling + 1e-6, self._settings.threshold_step).round(6)
        options = self._options("similarity_threshold", steps[steps < self._memory.starved_at].tolist())
        lowest = [self._active.model_copy(update={"similarity_threshold": options[0], "top_k": 1})]
        scores = [
            max((hit.score for hit in self._hits(s, lowest)[0]), default=0)
            if s.recent and not s.retrieved_ids and options[0] < present
            else s.score
            for s in self._searches
        ]
        verdicts = np.array([search.verdict * bool(search.retrieved_ids) for search in self._searches])
        recent = np.array([search.recent for search in self._searches], bool)
        worth = threshold_worth(options, THRESHOLD_START, np.array(scores), verdicts, recent)
        choice = choose(options, present, worth, [search.unit for search in self._searches])
        return self._proposal("similarity_threshold", choice, "accepted answers, net of rejected ones")

    def keyword_weight(self) -> Proposal | None:
        options = self._options("keyword_weight", list(_KEYWORD_WEIGHTS))
        uncut = self._active.model_copy(update={"similarity_threshold": 0})
        configs = [uncut.model_copy(update={"keyword_weight": weight}) for weight in options]
        searches = [search for search in self._used if search.verdict >= 0]
        ranks = [
            [next((1 / n for n, hit in enumerate(hits, 1) if hit.knowledge_id in s.used_ids), 0) for hits in under]
            for s in searches
            for under in [self._hits(s, configs)]
        ]
        choice = choose(options, self._active.keyword_weight, mean_worth(np.array(ranks)), [s.unit for s in searches])
        return self._proposal("keyword_weight", choice, "the reciprocal rank of the entries that answers used")

    def top_k(self) -> Proposal | None:
        options = [int(k) for k in self._options("top_k", list(range(2, self._settings.max_top_k + 1)))]
        widest, ranks = [self._active.model_copy(update={"top_k": options[-1]})], np.arange(options[-1])
        used = [[n < len(s.retrieved_ids) and s.retrieved_ids[n] in s.used_ids for n in ranks] for s in self._used]
        shown = [ranks < len(search.retrieved_ids) for search in self._used]
        found = [ranks < len(self._hits(search, widest)[0]) for search in self._used]
        worth = top_k_worth(options, np.array(used), np.array(shown), np.array(found))
        choice = choose(options, self._active.top_k, worth, [search.unit for search in self._used])
        return self._proposal("top_k", choice, "hits that answers use, net of a little for each hit")

    @cached_property
    def _used(self) -> list[_LoggedSearch]:
        """A thumb does not tell which hit it is for, so only answers that show their sources can judge a ranking."""
        return [search for search in self._recent if search.used_ids]

    def _hits(self, search: _LoggedSearch, configs: list[RagConfig]) -> list[list[Hit]]:
        viewer = Viewer.of(self._settings, search.user_id, search.trace_id, search.segment)
        return self._searcher.hits_under(search.query, configs, viewer)

    def _options(self, name: str, values: list[float]) -> list[float]:
        """With the present value, and without those that have failed."""
        untried = {value for value in values if self._with(name, value) not in self._memory.failed}
        return sorted(untried | {getattr(self._active, name)})

    def _with(self, name: str, value: float) -> Proposal:
        return replace(self._present, **{name: value})  # type: ignore[arg-type]

    def _proposal(self, name: str, choice: ChosenValue | None, measure: str) -> Proposal | None:
        if not choice:
            return None
        change = f"{name} {getattr(self._active, name):g} → {choice.value:g}"
        gain = f"{100 * choice.gain:.1f} ± {200 * choice.error:.1f} points"
        reason = f"A replay favours {change}: held-out searches gain {gain} in {measure}."
        evidence = {"replayed": len(self._recent), "gain": choice.gain, "error": choice.error}
        return replace(self._with(name, choice.value), reason=reason, evidence=evidence)
