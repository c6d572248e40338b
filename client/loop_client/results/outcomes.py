"""The results of `outcomes`, `compare` and `lift`."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel, Field

Grouping = Literal["task", "model", "version", "segment", "day"]
When = datetime | date | str | None


class GroupOutcomes(BaseModel):
    group: str = Field(description="The kind's id, or the model, version, segment or day. Empty where runs have none.")
    name: str = Field(description="The kind's name, or else the same as `group`.")
    runs: int
    successes: int
    failures: int
    unknown: int
    success_rate: float | None = Field(description="Of the runs whose outcome is known. Null if there are none.")
    interval: tuple[float, float] | None = Field(description="Of the success rate, at 95%.")
    judged: int = Field(description="How many of the unknown ones have a verdict of the judge.")
    judged_rate: float | None = Field(description="With those too, corrected for the judge's errors in this group.")
    judged_interval: tuple[float, float] | None = Field(description="Null, like the rate, under 10 known outcomes.")
    mean_steps: float
    mean_errors: float
    mean_seconds: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None = Field(description="The sum over `priced_runs`.")
    priced_runs: int = Field(description="Those with a logged cost, or with tokens and a price in LOOP_PRICES.")


class MeanDifference(BaseModel):
    difference: float = Field(description="B less A, per run.")
    interval: tuple[float, float] | None = Field(description="Null while there are too few runs.")


class OutcomeDifference(BaseModel):
    difference: float | None = Field(description="B's success rate less A's. Null if either has no known outcome.")
    interval: tuple[float, float] = Field(description="At 95%. From -1 to 1 while there are too few runs.")
    verdict: Literal["better", "worse", "no clear difference", "too early to tell"]
    runs_a: int = Field(description="A's runs with a known outcome that were compared.")
    runs_b: int
    steps: MeanDifference | None
    cost: MeanDifference | None


class KindDifference(OutcomeDifference):
    group: str = Field(description="The kind's id.")
    name: str


class OutcomeComparison(OutcomeDifference):
    kinds: list[KindDifference] = Field(description="The worst first. Their intervals hold together at 95%.")
    runs_left_out: int = Field(0, description="Of the kinds for which only one side has a known outcome.")
