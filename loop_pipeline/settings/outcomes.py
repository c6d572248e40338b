"""How advice is given and tried, and how runs are judged and priced."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator


class Price(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """For a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)
    """Of input tokens that were read from a cache. Unset, they cost as much as others."""


class OutcomeSettings(BaseModel):
    advice_holdout: float = Field(
        0.1, ge=0, lt=1, description="The share of traces that get no advice, against which `loop lift` measures it."
    )
    advice_max_tokens: int = Field(
        1500, ge=100, description="The most that the text of advice may take, by a high estimate."
    )
    advice_lessons: bool = Field(
        True, description="Whether advice and the playbook give the lessons that the LLM wrote."
    )
    judge: Literal["classifier", "llm", "off"] = Field(
        "classifier", description="What judges runs that have no outcome: `classifier`, `llm` or `off`."
    )
    judge_criteria: str = Field("", max_length=2_000, description="What counts as done, in your words, for the `llm`.")
    judge_agreement: float = Field(
        0.85, gt=0.5, le=1, description="How often verdicts must be shown to be right before they count as outcomes."
    )
    prices: dict[str, Price] = Field(
        {}, description="By model: `input`, `output` and `cached` price of a million tokens, for runs that log no cost."
    )

    @model_validator(mode="after")
    def _criteria_have_a_reader(self) -> Self:
        if self.judge_criteria and self.judge != "llm":
            raise ValueError("only an LLM reads LOOP_JUDGE_CRITERIA, so set LOOP_JUDGE=llm")
        return self
