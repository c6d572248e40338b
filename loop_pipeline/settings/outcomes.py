"""How runs are priced."""

from pydantic import BaseModel, Field


class Price(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """For a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)
    """Of input tokens that were read from a cache. Unset, they cost as much as others."""


class OutcomeSettings(BaseModel):
    prices: dict[str, Price] = Field(
        {}, description="By model: `input`, `output` and `cached` price of a million tokens, for runs that log no cost."
    )
