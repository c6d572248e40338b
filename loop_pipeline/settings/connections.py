"""Where the API listens, and the limits on what comes in."""

from pydantic import BaseModel, Field, SecretStr, field_validator

from loop_client.remote import TOKEN_FORM, is_token


class ConnectionSettings(BaseModel):
    host: str = Field("127.0.0.1", description="The address of the API, editor and dashboard.")
    port: int = Field(8000, ge=1, le=65535, description="Their port.")
    token: SecretStr | None = Field(
        None, description="The secret that callers must present. Required on any address but loopback."
    )
    max_event_bytes: int = Field(8 * 2**20, ge=1, description="The most content and metadata in one event.")
    max_request_bytes: int = Field(
        64 * 2**20, ge=1, description="The largest HTTP request, or record of a file, after decompression."
    )
    max_json_depth: int = Field(100, ge=8, le=200, description="The deepest nesting of JSON in an event or a request.")
    span_wait_seconds: float = Field(
        120, ge=0, description="How long spans sent over OTLP wait for their root span before they become events."
    )

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not is_token(token.get_secret_value()):
            raise ValueError(TOKEN_FORM)
        return token
