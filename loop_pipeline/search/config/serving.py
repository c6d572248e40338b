"""Which config serves a search."""

from dataclasses import dataclass
from datetime import timedelta

from loop_client.results.search import RagConfig
from loop_pipeline.hashing import content_id
from loop_pipeline.search.config.model import serving_model
from loop_pipeline.search.config.versions import THRESHOLD_START, ConfigDecision, for_model, new_version, record
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

FIRST_PROMPT = """\
Answer the question from the numbered notes, in the language of the question. Cite each note that you use, like [1]. \
If the notes don't hold the answer, say so.

Notes:
{context}

Question: {question}"""

_IN_FORCE = "SELECT * FROM rag_config WHERE is_active OR experiment_share > 0 ORDER BY is_active DESC"


@dataclass(frozen=True)
class ServingConfigs:
    """All that is in force at one moment."""

    model: str
    by_segment: dict[str, list[RagConfig]]
    """The active version, then the one on trial if there is one."""

    @classmethod
    def read(cls, store: Store, settings: Settings) -> "ServingConfigs":
        if not (configs := store.rows(RagConfig, _IN_FORCE)):
            ensure_first_version(store, settings)
            configs = store.rows(RagConfig, _IN_FORCE)
        by_segment: dict[str, list[RagConfig]] = {}
        for config in configs:
            by_segment.setdefault(config.segment, []).append(config)
        return cls(serving_model(store, settings), by_segment)

    def choose(self, segment: str, unit: str) -> RagConfig:
        """The segment's active version, or the one on trial if this user or conversation falls to it."""
        config, *on_trial = self.by_segment.get(segment) or self.by_segment[""]
        if on_trial and in_trial(on_trial[0].version, on_trial[0].experiment_share, unit):
            config = on_trial[0]
        return for_model(config, self.model)  # until the next tuning run records that as a version


def serving_config(
    store: Store, settings: Settings, *, segment: str = "", user_id: str = "", trace_id: str = ""
) -> RagConfig:
    return ServingConfigs.read(store, settings).choose(segment, trial_unit(settings, user_id, trace_id))


def trial_unit(settings: Settings, user_id: str, trace_id: str) -> str:
    """What is assigned to a version: the user, or the conversation where the user is unknown or the default."""
    return trace_id if user_id in ("", settings.default_user) else user_id


def in_trial(version: str, share: float, unit: str) -> bool:
    """Stable for a unit, and independent from one trial to the next. With no unit there is no trial."""
    return bool(unit) and int(content_id(version, unit), 16) < share * 2**128


def ensure_first_version(store: Store, settings: Settings) -> None:
    if store.value("SELECT count() FROM config_log"):
        return
    model, now = serving_model(store, settings), store.now()
    values = RagConfig(
        top_k=settings.initial_top_k,
        similarity_threshold=THRESHOLD_START,
        prompt_template=FIRST_PROMPT,
        embedding_model=model,
        created_at=now,
    )
    first = new_version(store, values, 1, description="The first version.")
    since = now - timedelta(days=1)  # an orchestrator may log its first searches before the pipeline first runs
    start = ConfigDecision(
        segment="", step=1, action="start", reason=first.description, decided_at=now, active=first.version, since=since
    )
    record(store, start, first)


def active_configs(store: Store) -> list[RagConfig]:
    """The default first, then that of each segment which has its own. Empty until the first search or tuning run."""
    return store.rows(RagConfig, "SELECT * FROM rag_config WHERE is_active ORDER BY segment")


def config_faults(store: Store) -> list[str]:
    """One line for each segment that has versions, but not exactly one active."""
    sql = "SELECT segment, countIf(is_active) AS active FROM rag_config GROUP BY segment HAVING active != 1"
    return [f"{segment_name(row['segment'])} has {row['active']} active versions" for row in store.query(sql)]


def segment_name(segment: str) -> str:
    return f"segment {segment!r}" if segment else "the default segment"
