"""The execution environment of a stage, which does not affect the stage's output."""

from dataclasses import dataclass

from textmill.resources.loader import ResourceLoader
from textmill.runtime.pool import WorkerPool
from textmill.runtime.store import Store


@dataclass
class Runtime:
    worker_pool: WorkerPool
    resource_loader: ResourceLoader  # loads the resources that a spec names

    @classmethod
    def from_worker_pool(cls, worker_pool: WorkerPool) -> Runtime:
        """Return a runtime that caches in the default store, unless `run.store` is off."""
        store = Store.open_default() if worker_pool.store else Store()
        return cls(worker_pool, ResourceLoader(store))
