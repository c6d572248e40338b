"""How files and other services' exports are read."""

from getpass import getuser

from pydantic import BaseModel, Field, SecretStr, field_validator


class IngestSettings(BaseModel):
    input_encoding: str = Field("utf-8", description="The encoding of text files, such as `utf-16` or `cp932`.")
    default_user: str = Field(
        "",
        description="The `user_id` of events and calls that have none. Set it where one person or one team uses the "
        "agent: all that is learned is then found at once.",
    )
    success_reward: float = Field(0.5, description="The least `reward` of a run that succeeded.")
    langfuse_url: str | None = Field(
        None, pattern="^https?://", description="The address of a Langfuse to pull traces and scores from."
    )
    langfuse_public_key: str | None = Field(None, description="The public key of the Langfuse project.")
    langfuse_secret_key: SecretStr | None = Field(None, description="Its secret key.")
    langfuse_interval_minutes: float = Field(10, gt=0, description="Time between pulls from Langfuse.")
    langfuse_lookback_minutes: float = Field(
        30, ge=0, description="How long after its start an observation or a score may take to show in Langfuse."
    )

    @field_validator("input_encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"there is no encoding {encoding!r}: use one such as utf-8, utf-16 or cp932") from None
        return encoding


def local_user(settings: IngestSettings) -> str:
    """The user of this machine's coding transcripts and stdio MCP server: the default user, or else the login name."""
    return settings.default_user or getuser()
