"""When and how the RAG config changes."""

from pydantic import BaseModel, Field, SecretStr, field_validator


class TuningSettings(BaseModel):
    min_accept_rate: float = Field(0.6, ge=0, le=1, description="Below this share of rated turns, `top_k` rises.")
    max_regeneration_rate: float = Field(
        0.2, ge=0, le=1, description="Above this share of turns, the similarity threshold rises."
    )
    min_mean_hits: float = Field(1, ge=0, description="Below this many hits per search, the threshold falls.")
    initial_top_k: int = Field(5, ge=1, le=100, description="The `top_k` of the first version.")
    top_k_step: int = Field(1, ge=1, description="How far one change moves `top_k`.")
    max_top_k: int = Field(10, ge=1, le=100, description="The rules raise `top_k` no further.")
    threshold_step: float = Field(0.05, gt=0, le=1, description="How far one change moves the threshold.")
    threshold_floor: float | None = Field(
        None, ge=0, le=1, description="The rules lower the threshold no further. Unset: the embedding model's floor."
    )
    threshold_ceiling: float = Field(0.95, ge=0, le=1, description="The rules raise the threshold no further.")
    tuning_min_turns: int = Field(20, ge=1, description="Turns that a rule needs; for the accept rate, rated turns.")
    tuning_confidence: float = Field(
        0.9, ge=0.5, lt=1, description="How sure a rule must be that a rate is past its limit. 0.5 takes it as it is."
    )
    tuning_window_days: float = Field(30, gt=0, description="Searches older than this are no evidence.")
    tuning_memory_days: float = Field(
        90, gt=0, description="How long the rules keep away from values that failed before."
    )
    replay_min_searches: int = Field(
        200, ge=20, description="New searches from which the tuner replays a segment's searches under other values."
    )
    evaluation_cron: str = Field("30 0 * * *", description="When the question sets in `evaluations/` are run, in UTC.")
    evaluation_tolerance: float = Field(
        0.02, ge=0, le=1, description="A larger fall in a question set's score is a regression."
    )
    segment_min_turns: int = Field(100, ge=1, description="Turns in 7 days that give a segment its own config.")
    experiment_min_units: int = Field(
        700, ge=1, description="Rating users (or anonymous conversations) in 7 days from which changes go on trial."
    )
    experiment_share: float = Field(0.5, gt=0, lt=1, description="The share of traffic that a version on trial serves.")
    experiment_alpha: float = Field(
        0.05, gt=0, lt=1, description="The chance that a trial of two equal versions calls either one better."
    )
    experiment_max_days: float = Field(28, gt=0, description="A trial still undecided after this long is dropped.")
    alert_min_change: float = Field(
        0.05, ge=0, le=1, description="The smallest move in the accept or regeneration rate that raises an alert."
    )
    alert_min_hits_drop: float = Field(
        0.25, ge=0, le=1, description="The smallest share of its hits that search must lose to raise an alert."
    )
    alert_webhook_url: SecretStr | None = Field(None, description="Each alert is posted here once, as JSON.")

    @field_validator("alert_webhook_url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().lower().startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url
