"""What a person can do to the config. Each of these ends a running trial."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from loop_pipeline.errors import InvalidInput, explain
from loop_pipeline.experiments.tuning.lines import Line, branch, read_lines
from loop_pipeline.search.config.model import serving_model
from loop_pipeline.search.config.serving import ensure_first_version, line_name
from loop_pipeline.search.config.thresholds import thresholds
from loop_pipeline.search.config.versions import Action, RagConfig, new_version, record
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store


def _has_placeholders(template: str) -> str:
    if "{context}" not in template or "{question}" not in template:
        raise ValueError("must contain {context} and {question}")
    return template


class Values(BaseModel, extra="forbid"):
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
    """Changes one segment's line in someone's name. Each call returns the version that is then active."""

    def __init__(self, store: Store, settings: Settings, name: str, segment: str = "") -> None:
        self.store, self.settings, self.name, self.segment = store, settings, name, segment

    def set(self, reason: str = "", **values: Any) -> RagConfig:
        """Make a version with these values, and activate it. A segment with no line of its own gets one."""
        try:
            given = Values(**values).model_dump(exclude_none=True)
        except ValidationError as error:
            raise InvalidInput(f"The config is unchanged: {explain(error)}.") from None
        if not given:
            raise InvalidInput("Give a value to set, such as --top-k 8. `loop config set --help` lists them.")
        line, created = self._own_line()
        if (model := serving_model(self.store, self.settings)) != line.active.embedding_model:
            given = {"embedding_model": model, "similarity_threshold": thresholds(model).start} | given
        changes = line.active.differences(line.active.model_copy(update=given))
        if not changes:
            unchanged = not (created or line.head.candidate)
            return line.active if unchanged else self._decide(line, "set", reason or "Kept as it is.", created)
        reason = reason or f"Set by hand: {_describe(changes)}."
        about = {"description": reason, "created_by": self.name, "created_at": line.now}
        config = new_version(self.store, line.active, line.head.step + 1, **given, **about)
        return self._decide(line, "set", reason, [*created, config], active=config.version)

    def rollback(self, version: str | None = None) -> RagConfig:
        """Activate `version`. With none, undo the latest change: a running trial, or else the active version."""
        line = self._line_of(version)
        if version is None and line.head.candidate:
            return self._decide(line, "rollback", f"Ended the trial of {line.head.candidate} by hand.")
        target = find_version(line.versions, version) if version else line.versions.get(line.active.parent)
        if target is None or target.segment != line.head.segment:
            raise InvalidInput(
                f"{line.head.active} is the first version of {line_name(line.head.segment)}, so there is none to go "
                "back to. Use `loop config set`."
            )
        if target.version == line.head.active and not line.head.candidate:
            return target
        reason = f"Rolled back by hand from {line.head.active} to {target.version}."
        return self._decide(line, "rollback", reason, active=target.version)

    def pin(self, version: str | None = None) -> RagConfig:
        """Keep the tuner away from the line, at `version` or else at the active one."""
        line, created = (self._line_of(version), []) if version else self._own_line()
        target = find_version(line.versions, version) if version else line.active
        if target.version != line.head.active:
            return self._decide(line, "pin", f"Pinned {target.version}.", active=target.version, pinned=True)
        if line.head.pinned:
            return target
        return self._decide(line, "pin", f"Pinned {target.version}.", created, pinned=True, since=line.head.since)

    def unpin(self) -> RagConfig:
        line = self._line_of(None)
        if not line.head.pinned:
            return line.active
        return self._decide(line, "unpin", f"Unpinned {line.head.active}.", pinned=False, since=line.head.since)

    def _lines(self) -> dict[str, Line]:
        ensure_first_version(self.store, self.settings)
        return read_lines(self.store)

    def _own_line(self) -> tuple[Line, list[RagConfig]]:
        """The segment's line and, if that is new, its first version, which is yet to be recorded."""
        if self.segment in (lines := self._lines()):
            return lines[self.segment], []
        reason = f"A copy of {lines[''].head.active}, to start the segment's own line."
        line = branch(self.store, lines[""], self.segment, reason, self.name)
        return replace(line, history=[replace(line.head, step=0)]), [line.active]

    def _line_of(self, version: str | None) -> Line:
        lines = self._lines()
        segment = find_version(lines[""].versions, version).segment if version else self.segment
        if self.segment not in ("", segment):
            raise InvalidInput(f"{version} belongs to {line_name(segment)}. Leave out --segment, or name another.")
        if segment not in lines:
            raise InvalidInput(f"Segment {segment!r} has no versions of its own. Leave out --segment for the default.")
        return lines[segment]

    def _decide(
        self, line: Line, action: Action, reason: str, created: Sequence[RagConfig] = (), **state: Any
    ) -> RagConfig:
        decision = line.head.then(action, reason, line.now, decided_by=self.name, manual=True, **state)
        record(self.store, decision, *created)
        return read_lines(self.store)[decision.segment].active


def _describe(changes: dict[str, tuple[Any, Any]]) -> str:
    return ", ".join(
        "a new prompt_template" if name == "prompt_template" else f"{name} {old} → {new}"
        for name, (old, new) in changes.items()
    )
