"""The blocks of a Dask array, computed on threads or on a cluster and brought to this process."""

from __future__ import annotations

import contextlib
import sys
import threading
import uuid
from typing import Any

from . import _parcels
from ._arrays import Box
from ._blocks import Sink


def clients() -> list[Any]:
    module = sys.modules.get("distributed.client")
    return [c for c in module.Client._instances if c.status == "running"] if module else []


def runs_here() -> bool:
    """Whether this process is a cluster's scheduler, or one of its workers."""
    module = sys.modules.get("distributed")
    servers = [*module.Worker._instances, *module.Scheduler._instances] if module else []
    return any(server.status.name != "closed" for server in servers)


class _Target:
    """Passes results on one at a time, and none after it is closed: threads outlive a failure."""

    def __init__(self, sink: Sink, boxes: list[Box]) -> None:
        self._sink: Sink | None = sink
        self._boxes, self._lock = boxes, threading.Lock()

    def __call__(self, number: int, result: Any) -> None:
        with self._lock:
            if self._sink:
                _parcels.deliver(self._sink, self._boxes[number], result)

    def close(self) -> None:
        with self._lock:
            self._sink = None

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex


def _gather(client: Any, results: Any, target: _Target) -> None:
    from distributed import as_completed, futures_of

    futures = futures_of(client.persist(results))
    try:
        for future in as_completed(futures, loop=client.loop):
            target(future.key[1], future.result())
            future.release()
    finally:
        for future in futures:
            future.release()


def send_blocks(array: Any, sink: Sink, form: _parcels.Form | None) -> None:
    """Compute each block once, on the cluster if there is one, and give it to `sink` here."""
    from dask.array import Array
    from dask.base import get_scheduler
    from dask.highlevelgraph import HighLevelGraph
    from dask.local import get_sync

    scheduler = get_scheduler(collections=[array])
    client = getattr(scheduler, "__self__", None)
    name = f"pack-{uuid.uuid4().hex}"
    boxes, tasks = _parcels.tasks(array, form, name)

    def results() -> Any:
        graph = HighLevelGraph.from_collections(name, tasks, [array])
        return Array(graph, name, ((1,) * len(boxes),), object)

    with contextlib.closing(_Target(sink, boxes)) as target:
        if client in clients():
            _gather(client, results(), target)
        else:
            tasks |= {(name, i): (target, i, tasks[name, i]) for i in range(len(boxes))}
            results().persist(scheduler="sync" if scheduler is get_sync else "threads")
