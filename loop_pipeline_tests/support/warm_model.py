"""Importing this loads the default embedding model."""

from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.settings import Settings

_defaults = Settings.model_construct()
get_embedder(_defaults.embedding_model, _defaults).embed_passages(["Load the model."])
