"""The configs, index and feedback that a search uses. At most one query tells whether they are up to date."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime

from loop_pipeline.knowledge.visibility import Viewer
from loop_pipeline.search.audience import Audience
from loop_pipeline.search.config.model import VectorSpace, latest_space
from loop_pipeline.search.config.serving import ServingConfigs
from loop_pipeline.search.feedback.model import FeedbackModel
from loop_pipeline.search.feedback.votes import Votes
from loop_pipeline.search.indexes.index import Index
from loop_pipeline.search.indexes.updater import IndexUpdater
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import count_erasures

_SERVING = {"config_log", "serving_models", "model_weights"}
_INDEXED = {"knowledge_entries", "entry_vectors", "forgotten"}
_WATCHED = (*_SERVING, *_INDEXED, "query_votes")
_TRUST_SECONDS = 60  # after which the tables are looked at even so, in case two changes cancelled out


@dataclass(frozen=True)
class Snapshot:
    configs: ServingConfigs
    space: VectorSpace
    index: Index
    votes: Votes
    feedback: dict[str, FeedbackModel]
    """Under "", fitted on the shared entries. Under the default user's name, on all that this user sees."""

    def feedback_for(self, viewer: Viewer) -> FeedbackModel | None:
        return self.feedback.get(viewer.owner) or self.feedback.get("")


class SnapshotReader:
    """Keeps a snapshot of the store up to date. Threads may share one."""

    def __init__(
        self, store: Store, settings: Settings, model: str, learning: bool, votes_before: datetime | None
    ) -> None:
        self.last: Snapshot | None = None
        self._store, self._settings = store, settings
        self._model, self._learning, self._votes_before = model, learning, votes_before
        self._updaters: dict[str, IndexUpdater] = {}
        self._sizes: dict[str, tuple[int, ...]] = {}
        self._trusted_until, self._erasures = 0.0, 0
        self._next: Future[Snapshot] | None = None
        self._joining, self._checking = threading.Lock(), threading.Lock()

    def check(self) -> Future[Snapshot]:
        """A snapshot with all that was written before this call. Callers share a check that has not yet begun."""
        with self._joining:
            if not self._next:
                future: Future[Snapshot] = Future()
                # Not a pool, which would survive neither a fork nor the end of the main thread.
                threading.Thread(target=self._check, args=(future,), name="loop-index-check", daemon=True).start()
                self._next = future
            return self._next

    def _check(self, future: Future[Snapshot]) -> None:
        with self._checking:
            with self._joining:
                self._next = None
            try:
                future.set_result(self._refreshed())
            except BaseException as error:
                future.set_exception(error)

    def _refreshed(self) -> Snapshot:
        sizes = self._store.cached(self._store.sizes, _WATCHED)  # before the rows, so a later change shows
        if time.monotonic() > self._trusted_until:
            self._sizes, self._trusted_until = {}, time.monotonic() + _TRUST_SECONDS
        changed, last = {name for name in sizes if sizes[name] != self._sizes.get(name)}, self.last

        if last and not changed & _SERVING:
            configs, space = last.configs, last.space
        else:
            configs = ServingConfigs.read(self._store, self._settings)
            space = latest_space(self._store, self._model or configs.model)
        if last and last.space.name == space.name:
            votes, feedback = last.votes, dict(last.feedback)
        else:
            votes, feedback, changed = Votes(space.name, self._votes_before), {}, set(sizes)
        updater = self._updaters.get(space.name) or IndexUpdater(self._store, self._settings, space.name)
        self._updaters = {space.name: updater}
        if "forgotten" in changed:
            self._erasures = count_erasures(self._store)
        if changed & _INDEXED:
            updater.update(self._erasures)
        if self._learning and changed - _SERVING:
            votes = votes.refreshed(self._store) if "query_votes" in changed else votes
            for viewer in {Viewer(), Viewer.of(self._settings)}:
                entries, model = updater.index.seen_by(Audience.of(viewer)), feedback.get(viewer.owner)
                if not (model and model.is_current(votes, entries)):
                    feedback[viewer.owner] = FeedbackModel.fit(self._store, votes, entries, viewer.owner)
        self._sizes, self.last = sizes, Snapshot(configs, space, updater.index, votes, feedback)
        return self.last
