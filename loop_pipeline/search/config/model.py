"""Which embedding model search uses. The store records it, so all clients switch together."""

from dataclasses import dataclass

from loop_pipeline.models.embedding.embedder import Embedder, get_embedder
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose, with_literals

_SERVED = "SELECT model FROM serving_models ORDER BY since"
_WEIGHTS = "SELECT fingerprint FROM model_weights WHERE model = {model:String} ORDER BY since, fingerprint"
_MISSING = """
SELECT knowledge_id, text FROM knowledge WHERE sipHash64(knowledge_id) NOT IN (
    SELECT sipHash64(knowledge_id) FROM entry_vectors FINAL WHERE model = {space:String} AND is_current
)
"""


@dataclass(frozen=True)
class VectorSpace:
    """Vectors that can be compared: those of one model with one set of weights."""

    model: str
    fingerprint: str
    """Empty until the weights are recorded."""
    name: str
    """What the vectors are stored under: the model's name, with the fingerprint if it has had other weights before."""


def serving_model(store: Store, settings: Settings) -> str:
    return (store.column(_SERVED) or [settings.embedding_model])[-1]


def wanted_model(store: Store, settings: Settings) -> str:
    """The model that is set. With none set, a store keeps the one that it has, whatever the default has become."""
    return settings.embedding_model if _is_set(settings) else serving_model(store, settings)


def model_recipe(settings: Settings) -> str:
    """For a stage that embeds. With no model set, whatever model finished a unit will do."""
    return settings.embedding_model if _is_set(settings) else "*"


def _is_set(settings: Settings) -> bool:
    return "embedding_model" in settings.model_fields_set


def latest_space(store: Store, model: str) -> VectorSpace:
    known = store.column(_WEIGHTS, model=model) or [""]
    return _space(model, known[-1], first=known[0])


def record_space(store: Store, embedder: Embedder, *, backfill: bool = False) -> str:
    """The name to store this embedder's vectors under. Only a backfill brings back weights that were superseded."""
    model, fingerprint = embedder.model, embedder.fingerprint
    known = store.column(_WEIGHTS, model=model)
    if fingerprint not in (known[-1:] if backfill else known):
        store.insert("model_weights", [{"model": model, "fingerprint": fingerprint}])
        known = store.column(_WEIGHTS, model=model)
    return _space(model, fingerprint, first=known[0]).name


def _space(model: str, fingerprint: str, first: str) -> VectorSpace:
    return VectorSpace(model, fingerprint, model if fingerprint == first else f"{model}@{fingerprint}")


def embedders_for(store: Store, settings: Settings) -> dict[str, Embedder]:
    """The wanted model and, until search has switched to it, the serving one, each by the name of its space."""
    models = dict.fromkeys([wanted_model(store, settings), serving_model(store, settings)])
    embedders = [get_embedder(model, settings) for model in models]
    return {record_space(store, embedder): embedder for embedder in embedders}


def missing_embeddings(store: Store, settings: Settings) -> int:
    """Current entries with no vector of the model that is wanted."""
    space = latest_space(store, wanted_model(store, settings)).name
    return store.value(compose("SELECT count() FROM ($rows)", rows=_MISSING), space=space)


def missing_embeddings_query(store: Store, settings: Settings) -> str:
    return with_literals(_MISSING, space=latest_space(store, wanted_model(store, settings)).name)


def switch_if_complete(store: Store, settings: Settings, *, backfill: bool = False) -> bool:
    """Have search use the wanted model, once every entry has its vectors. A store's first model serves at once.

    Only a backfill goes back to a model that served before. A worker that was left with the old setting never does.
    """
    served, wanted = store.column(_SERVED), wanted_model(store, settings)
    if wanted in (served[-1:] if backfill else served) or (served and missing_embeddings(store, settings)):
        return False
    store.insert("serving_models", [{"model": wanted}])
    return bool(served)
