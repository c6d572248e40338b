"""Masking for a whole example, so that one value has one placeholder throughout."""

from functools import cache
from typing import Any

import orjson

from loop_pipeline.runs.call_text import as_text, parse_call
from loop_pipeline.runs.trajectory import Trajectory
from loop_pipeline.text.masking import Masker


class ExampleMasker:
    def __init__(self, *trajectories: Trajectory) -> None:
        masker = Masker()
        for text in dict.fromkeys(text for trajectory in trajectories for text in _texts(trajectory)):
            masker.learn(text)
        self.text = cache(masker.mask)

    def value(self, value: Any) -> Any:
        """Mask it as JSON, because a key such as `phone` tells what its value is."""
        return orjson.loads(self.text(orjson.dumps(value).decode()))

    def schema(self, value: Any) -> Any:
        """Mask each string by itself: in a tool's definition, `phone` leads to a type and not to a number."""
        if isinstance(value, dict):
            return {key: self.schema(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.schema, value))
        return self.text(value) if isinstance(value, str) else value


def _texts(trajectory: Trajectory) -> list[str]:
    texts = [message["content"] for message in trajectory.opening]
    for index in range(len(trajectory.steps)):
        texts += map(as_text, trajectory.fields(index).values())
        if call := parse_call(trajectory.action(index)):
            texts.append(as_text(call.arguments))
    return [*texts, trajectory.final_answer]
