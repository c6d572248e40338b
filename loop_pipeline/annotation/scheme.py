"""The editing scheme: Potato's `trajectory_edit`, read from its YAML."""

from difflib import get_close_matches
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError

from loop_pipeline.errors import Outage, explain
from loop_pipeline.runs.corrections import Correction
from loop_pipeline.runs.trajectory import Trajectory
from loop_pipeline.settings import Settings

_ABOUT_POTATOS_PAGE = ("layout", "display_logic", "annotation_id")
"""These place a scheme among the others on Potato's own page."""


class Scheme(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    annotation_type: Literal["trajectory_edit"] = "trajectory_edit"
    name: str
    description: str = ""
    steps_key: str = Field("steps", min_length=1)
    step_text_key: str = Field("action", min_length=1)
    editable_fields: list[str] | None = None
    show_diff: bool = True
    show_edit_distance: bool = True
    allow_reset: bool = True
    require_reason_on_edit: bool = False
    edit_final_answer: bool = False
    final_answer_key: str = Field("final_answer", min_length=1)
    required: bool = False
    label_requirement: bool | dict[str, Any] = False
    _is_default: bool = PrivateAttr(False)
    _keeps_order: bool = PrivateAttr(False)
    _kept_fields: list[tuple[int | None, str]] = PrivateAttr([])

    @property
    def requires_work(self) -> bool:
        """Whether the editor refuses to save a trace with no edit and no mark. Potato has three ways to say so."""
        requirement = self.label_requirement
        return self.required or bool(requirement.get("required") if isinstance(requirement, dict) else requirement)

    @property
    def arranges_steps(self) -> bool:
        """Whether steps can be inserted, deleted and moved. Potato's schemes have no option for that."""
        return self._is_default or self._keeps_order

    def keeping(self, saved: Correction | None) -> "Scheme":
        """For one annotator and trace. What they corrected under an earlier scheme stays theirs to edit."""
        if saved is None:
            return self
        scheme, logged = self.model_copy(), saved.trajectory
        changed_calls = {e.step_index for e in saved.edits if e.field == logged.action_key(e.step_index)}
        scheme._keeps_order = saved.steps is not None
        scheme._kept_fields = [
            (edit.step_index, edit.field)
            for edit in saved.edits
            if edit.step_index not in changed_calls or edit.field != self.result_field(logged, edit.step_index)
        ]
        return scheme

    @property
    def edits_final_answer(self) -> bool:
        return self.edit_final_answer or any(index is None for index, _ in self._kept_fields)

    def result_field(self, trajectory: Trajectory, step_index: int | None) -> str | None:
        """Where the result of a changed call can be given. A project's own scheme lists all that can be edited."""
        key = trajectory.result_key(step_index) if self._is_default and step_index is not None else None
        return None if (step_index, key) in self._kept_fields else key

    def editable(self, trajectory: Trajectory, step_index: int) -> list[str]:
        """The fields of a step that may be edited."""
        step = trajectory.steps[step_index]
        names = [self.step_text_key] if self.editable_fields is None else self.editable_fields
        kept = [field for index, field in self._kept_fields if index == step_index]
        if isinstance(step, str):
            return [trajectory.text_key] if self.step_text_key in names or kept else []
        if trajectory.is_text_call(step_index):  # its thought is part of its text
            names = [name for name in names if name != "thought"]
        # Logged steps call their text `action`, whatever the scheme's own files call it.
        names = [trajectory.text_key if name == self.step_text_key and name not in step else name for name in names]
        return list(dict.fromkeys(names + kept))


DEFAULT = Scheme(
    name="default",
    description="Rewrite what the agent should have done.",
    editable_fields=["thought", "action"],
    edit_final_answer=True,
)
DEFAULT._is_default = True


def load_scheme(settings: Settings) -> Scheme:
    path = settings.editor_scheme
    if path is None:
        return DEFAULT
    try:
        return _parse(yaml.safe_load(path.read_bytes()))
    except OSError as error:
        raise Outage(f"Cannot read the scheme {path}: {error.strerror}. Check LOOP_EDITOR_SCHEME.") from None
    except yaml.YAMLError as error:
        raise Outage(f"The scheme {path} is not valid YAML: {' '.join(str(error).split())}") from None
    except ValueError as error:
        raise Outage(f"The scheme {path} needs correcting: {explain(error)}") from None


def _parse(config: Any) -> Scheme:
    """The rest of a Potato project's file, its other schemes included, is not about editing and is left alone."""
    listed = config.get("annotation_schemes") if isinstance(config, dict) else None
    schemes = [s for s in listed if isinstance(s, dict)] if isinstance(listed, list) else []
    ours = [scheme for scheme in schemes if scheme.get("annotation_type") == "trajectory_edit"]
    if len(ours) != 1:
        found = ", ".join(repr(scheme.get("annotation_type")) for scheme in schemes) or "none"
        raise ValueError(f"annotation_schemes must list one annotation_type 'trajectory_edit', and has {found}.")
    faults = [_unknown(str(option)) for option in ours[0] if option not in (*Scheme.model_fields, *_ABOUT_POTATOS_PAGE)]
    try:
        scheme = Scheme.model_validate(ours[0])
    except ValidationError as error:
        faults.append(explain(error))
    if faults:
        raise ValueError("; ".join(faults))
    return scheme


def _unknown(option: str) -> str:
    close = get_close_matches(option.lower(), Scheme.model_fields, n=1)
    return f"no option is called {option!r} ({f'use {close[0]!r}' if close else 'remove it'})"
