"""What a person can do to the config. Each of these ends a running trial."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from loop_client.results.search import RagConfig
from loop_pipeline.errors import InvalidInput, explain
from loop_pipeline.experiments.tuning.history import ConfigHistory, branch, read_histories
from loop_pipeline.search.config.model import serving_model
from loop_pipeline.search.config.serving import ensure_first_version, segment_name
from loop_pipeline.search.config.versions import THRESHOLD_START, Action, differences, new_version, record
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store


def _has_placeholders(template: str) -> str:
    if "{context}" not in template or "{question}" not in template:
        raise ValueError("must contain {context} and {question}")
    return template


class ConfigValues(BaseModel, extra="forbid"):
    top_k: int | None = Field(None, ge=1, le=100)
    similarity_threshold: float | None = Field(None, ge=0, le=1)
    keyword_weight: float | None = Field(None, ge=0, le=4)
    tag_filter: list[str] | None = None
    prompt_template: Annotated[str, Field(max_length=20_000), AfterValidator(_has_placeholders)] | None = None


def find_version(versions: dict[str, RagConfig], name: str) -> RagConfig:
    if config := versions.get("v" + name.strip().lower().removeprefix("v")):
        return config
    raise InvalidInput(f"There is no config version {name!r}. `loop config list` shows them.")


class Operator:
    """Changes one segment's config in someone's name. Each call returns the version that is then active."""

    def __init__(self, store: Store, settings: Settings, name: str, segment: str = "") -> None:
        self.store, self.settings, self.name, self.segment = store, settings, name, segment

    def set(self, reason: str = "", **values: Any) -> RagConfig:
        """Make a version with these values, and activate it. A segment with no history of its own gets one."""
        try:
            given = ConfigValues(**values).model_dump(exclude_none=True)
        except ValidationError as error:
            raise InvalidInput(f"The config is unchanged: {explain(error)}.") from None
        if not given:
            raise InvalidInput("Give a value to set, such as --top-k 8. `loop config set --help` lists them.")
        history, created = self._own_history()
        if (model := serving_model(self.store, self.settings)) != history.active.embedding_model:
            given = {"embedding_model": model, "similarity_threshold": THRESHOLD_START} | given
        changes = differences(history.active, history.active.model_copy(update=given))
        if not changes:
            unchanged = not (created or history.head.candidate)
            return history.active if unchanged else self._decide(history, "set", reason or "Kept as it is.", created)
        reason = reason or f"Set by hand: {_describe(changes)}."
        about = {"description": reason, "created_by": self.name, "created_at": history.now}
        config = new_version(self.store, history.active, history.head.step + 1, **given, **about)
        return self._decide(history, "set", reason, [*created, config], active=config.version)

    def rollback(self, version: str | None = None, reason: str = "") -> RagConfig:
        """Activate `version`. With none, undo the latest change: a running trial, or else the active version."""
        history = self._history_of(version)
        if version is None and history.head.candidate:
            return self._decide(history, "rollback", f"Ended the trial of {history.head.candidate} by hand. {reason}")
        target = find_version(history.versions, version) if version else history.versions.get(history.active.parent)
        if target is None or target.segment != history.head.segment:
            raise InvalidInput(
                f"{history.head.active} is the first version of {segment_name(history.head.segment)}, so there is "
                "none to go back to. Use `loop config set`."
            )
        if target.version == history.head.active and not history.head.candidate:
            return target
        reason = f"Rolled back by hand from {history.head.active} to {target.version}. {reason}"
        return self._decide(history, "rollback", reason, active=target.version)

    def pin(self, version: str | None = None, reason: str = "") -> RagConfig:
        """Keep the tuner away from the segment, at `version` or else at the active one."""
        history, created = (self._history_of(version), []) if version else self._own_history()
        target = find_version(history.versions, version) if version else history.active
        if target.version != history.head.active:
            return self._decide(
                history, "pin", f"Pinned {target.version}. {reason}", active=target.version, pinned=True
            )
        if history.head.pinned:
            return target
        return self._decide(
            history, "pin", f"Pinned {target.version}. {reason}", created, pinned=True, since=history.head.since
        )

    def unpin(self, reason: str = "") -> RagConfig:
        history = self._history_of(None)
        if not history.head.pinned:
            return history.active
        return self._decide(
            history, "unpin", f"Unpinned {history.head.active}. {reason}", pinned=False, since=history.head.since
        )

    def _histories(self) -> dict[str, ConfigHistory]:
        ensure_first_version(self.store, self.settings)
        return read_histories(self.store)

    def _own_history(self) -> tuple[ConfigHistory, list[RagConfig]]:
        """The segment's history and, if that is new, its first version, which is yet to be recorded."""
        if self.segment in (histories := self._histories()):
            return histories[self.segment], []
        reason = f"A copy of {histories[''].head.active}, to start the segment's own config."
        history = branch(self.store, histories[""], self.segment, reason, self.name)
        return replace(history, decisions=[replace(history.head, step=0)]), [history.active]

    def _history_of(self, version: str | None) -> ConfigHistory:
        histories = self._histories()
        segment = find_version(histories[""].versions, version).segment if version else self.segment
        if self.segment not in ("", segment):
            raise InvalidInput(f"{version} belongs to {segment_name(segment)}. Leave out --segment, or name another.")
        if segment not in histories:
            raise InvalidInput(f"Segment {segment!r} has no versions of its own. Leave out --segment for the default.")
        return histories[segment]

    def _decide(
        self, history: ConfigHistory, action: Action, reason: str, created: Sequence[RagConfig] = (), **state: Any
    ) -> RagConfig:
        decision = history.head.then(action, reason.strip(), history.now, decided_by=self.name, manual=True, **state)
        record(self.store, decision, *created)
        return read_histories(self.store)[decision.segment].active


def _describe(changes: dict[str, tuple[Any, Any]]) -> str:
    return ", ".join(
        "a new prompt_template" if name == "prompt_template" else f"{name} {old} → {new}"
        for name, (old, new) in changes.items()
    )
