"""How advice is given and tried, and how runs are priced."""

from pydantic import BaseModel, Field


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
    prices: dict[str, Price] = Field(
        {}, description="By model: `input`, `output` and `cached` price of a million tokens, for runs that log no cost."
    )
