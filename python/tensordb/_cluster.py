"""The blocks of a Dask array, computed on threads or on a cluster and brought to this process."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import uuid
from typing import Any

import numpy as np

from ._arrays import Box
from ._blocks import Sink
from ._errors import ShapeError


def clients() -> list[Any]:
    module = sys.modules.get("distributed.client")
    return [c for c in module.Client._instances if c.status == "running"] if module else []


def runs_here() -> bool:
    """Whether this process is a cluster's scheduler, or one of its workers."""
    module = sys.modules.get("distributed")
    servers = [*module.Worker._instances, *module.Scheduler._instances] if module else []
    return any(server.status.name != "closed" for server in servers)


class _Target:
    """Passes blocks on one at a time, and none after it is closed: threads outlive a failure."""

    def __init__(self, sink: Sink) -> None:
        self._sink: Sink | None = sink
        self._lock = threading.Lock()

    def __setitem__(self, box: Box, values: Any) -> None:
        if np.shape(values) != (declared := tuple(cut.stop - cut.start for cut in box)):
            raise ShapeError(f"a block of the Dask array has shape {values.shape}, not {declared}")
        with self._lock:
            if self._sink:
                self._sink(box, values)

    def close(self) -> None:
        with self._lock:
            self._sink = None

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex


def _gather(client: Any, array: Any, target: _Target) -> None:
    from distributed import as_completed, futures_of

    edges = [[0, *itertools.accumulate(lengths)] for lengths in array.chunks]
    futures = futures_of(client.persist(array))
    try:
        for future in as_completed(futures, loop=client.loop):
            box = tuple(slice(edge[i], edge[i + 1]) for edge, i in zip(edges, future.key[1:]))
            target[box] = future.result()
            future.release()
    finally:
        for future in futures:
            future.release()


def send_blocks(array: Any, sink: Sink) -> None:
    """Compute each block once, on the cluster if there is one, and give it to `sink` here."""
    from dask.base import get_scheduler
    from dask.local import get_sync

    scheduler = get_scheduler(collections=[array])
    client = getattr(scheduler, "__self__", None)
    with contextlib.closing(_Target(sink)) as target:
        if client in clients():
            _gather(client, array, target)
        else:
            in_process = "sync" if scheduler is get_sync else "threads"
            array.store(target, lock=False, scheduler=in_process)
