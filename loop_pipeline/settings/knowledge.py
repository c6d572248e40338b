"""What becomes knowledge, and who may see it."""

from typing import Annotated

from pydantic import BaseModel, Field, field_validator
from pydantic_core import from_json
from pydantic_settings import NoDecode


class KnowledgeSettings(BaseModel):
    shareable_tools: Annotated[frozenset[str], NoDecode] = Field(
        frozenset(),
        description="Tools whose results all users may see, separated by commas. What a turn with any other "
        "tool taught stays with its user, however many were told it.",
    )
    share_after_users: int = Field(
        3, ge=1, le=100, description="How many different users must have met the same thing before all users find it."
    )
    agreeing_users: int | None = Field(
        None,
        ge=1,
        le=100,
        description="How many users must make the same correction before it changes what others find. Unset, "
        "only an operator's approval does. With 1 every correction does so at once, also one with no `user_id`.",
    )

    @field_validator("shareable_tools", mode="before")
    @classmethod
    def _split(cls, tools: object) -> object:
        if not isinstance(tools, str):
            return tools
        return from_json(tools) if tools.lstrip().startswith("[") else set(map(str.strip, tools.split(","))) - {""}
