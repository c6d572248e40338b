"""The three rules that propose a small change to a config."""

from dataclasses import asdict, dataclass, field
from math import inf, sqrt
from statistics import NormalDist

from loop_client.results.search import RagConfig
from loop_pipeline.experiments.evidence import Totals
from loop_pipeline.search.config.versions import THRESHOLD_FLOOR
from loop_pipeline.settings import Settings


@dataclass(frozen=True)
class Proposal:
    """Two are equal if their values are."""

    top_k: int
    similarity_threshold: float
    keyword_weight: float = 1
    reason: str = field(default="", compare=False)
    evidence: dict[str, float] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, config: RagConfig) -> "Proposal":
        return cls(config.top_k, config.similarity_threshold, config.keyword_weight)


@dataclass(frozen=True)
class FailedConfigs:
    """The values that tuning does not propose again."""

    failed: set[Proposal] = field(default_factory=set)
    """The values of versions that were dropped or rolled back."""
    starved_at: float = inf
    """The lowest threshold that was left because it found too little."""


def propose(config: RagConfig, seen: Totals, memory: FailedConfigs, settings: Settings) -> Proposal | None:
    """All that the rules ask for or, if that has failed before, a part of it."""
    top_k, why_top_k = _top_k(config, seen, settings) or (config.top_k, "")
    threshold, why_threshold = _threshold(config, seen, memory, settings) or (config.similarity_threshold, "")
    options = [
        Proposal(top_k, threshold, config.keyword_weight, f"{why_top_k} {why_threshold}".strip(), asdict(seen)),
        Proposal(config.top_k, threshold, config.keyword_weight, why_threshold, asdict(seen)),
        Proposal(top_k, config.similarity_threshold, config.keyword_weight, why_top_k, asdict(seen)),
    ]
    return next((option for option in options if option not in {Proposal.of(config), *memory.failed}), None)


def _top_k(config: RagConfig, seen: Totals, settings: Settings) -> tuple[int, str] | None:
    limit, top_k = settings.min_accept_rate, min(config.top_k + settings.top_k_step, settings.max_top_k)
    if top_k > config.top_k and _side(seen.accepted, seen.rated, limit, limit * (1 - limit), settings) < 0:
        rate = f"Accept rate {seen.accepted / seen.rated:.2f} over {seen.rated} rated turns is below {limit:g}"
        return top_k, f"{rate}: top_k {config.top_k} → {top_k}."
    return None


def _threshold(config: RagConfig, seen: Totals, memory: FailedConfigs, settings: Settings) -> tuple[float, str] | None:
    """Too few hits outranks too many regenerations: an answer made from nothing is a likely cause of them."""
    old, limit = config.similarity_threshold, settings.min_mean_hits
    if seen.hits < limit * seen.searched:
        floor = THRESHOLD_FLOOR if settings.threshold_floor is None else settings.threshold_floor
        new = max(round(old - settings.threshold_step, 6), floor)
        if new < old and _side(seen.hits, seen.searched, limit, limit, settings) < 0:
            mean = f"Mean hits {seen.hits / seen.searched:.2f} over {seen.searched} turns is below {limit:g}"
            return new, f"{mean}: similarity_threshold {old:g} → {new:g}."
        return None
    limit = settings.max_regeneration_rate
    new = min(round(old + settings.threshold_step, 6), settings.threshold_ceiling)
    if old < new < memory.starved_at and _side(seen.regenerated, seen.turns, limit, limit * (1 - limit), settings) > 0:
        rate = f"Regeneration rate {seen.regenerated / seen.turns:.2f} over {seen.turns} turns is above {limit:g}"
        return new, f"{rate}: similarity_threshold {old:g} → {new:g}."
    return None


def _side(total: float, turns: int, limit: float, variance: float, settings: Settings) -> int:
    """-1 if the mean is clearly below the limit, 1 if clearly above, else 0. `variance` is a turn's, at the limit."""
    if turns < settings.tuning_min_turns:
        return 0
    margin = NormalDist().inv_cdf(settings.tuning_confidence) * sqrt(variance / turns)
    return (total / turns > limit + margin) - (total / turns < limit - margin)
