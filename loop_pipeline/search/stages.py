"""The stages that embed the entries, and that group them by their vectors."""

from functools import partial

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.knowledge.topics import placing
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.search.config.model import latest_space, missing_embeddings, model_recipe, serving_model
from loop_pipeline.search.entries import ENTRIES
from loop_pipeline.search.feedback.votes import learning_stages
from loop_pipeline.search.vectors import BATCH_SIZE, embed_entries
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

__all__ = ["embedding_stages", "learning_stages", "missing_embeddings", "topic_stages"]


def embedding_stages(store: Store, settings: Settings) -> list[Stage]:
    """The model is the recipe, so a change of model leaves finished entries to a backfill."""
    work = partial(embed_entries, store, settings)
    return [Stage("embeddings", ENTRIES, work, model_recipe(settings), batch_size=BATCH_SIZE, derived=True)]


def topic_stages(store: Store, settings: Settings) -> list[Stage]:
    def work(batch: Batch) -> Report:
        model = serving_model(store, settings)
        return placing.place_entries(store, get_embedder(model, settings), latest_space(store, model).name, batch)

    recipe = "1 with a default user" if settings.default_user else "1"
    return [Stage("topics", placing.EMBEDDED, work, recipe, batch_size=placing.BATCH_SIZE, derived=True)]
