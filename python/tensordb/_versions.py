"""One version of a store, for tasks in any process to agree on."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from typing import Any

from . import _cluster, _core
from ._errors import Error
from ._files import Path
from ._store import Store
from ._tensor import Tensor
from ._transaction import Transaction
from ._values import Builder, Value

POLL_SECONDS = 0.1


def _is_pending(client: Any, key: object) -> bool:
    state = client.futures.get(key)
    return client.status == "running" and state is not None and state.status == "pending"


def _outlast_tasks(reader: Transaction) -> None:
    """After persist() or submit(), tasks run on though the arrays that they came from are gone."""
    futures = [(client, key) for client in _cluster.clients() for key in list(client.futures)]
    running = [future for future in futures if _is_pending(*future)]

    def wait() -> None:
        for future in running:
            while _is_pending(*future):
                time.sleep(POLL_SECONDS)
        reader.abort()

    if running:
        with contextlib.suppress(RuntimeError):  # no thread starts while the interpreter exits
            threading.Thread(target=wait, daemon=True).start()


class _Pin:
    def __init__(self, store: Store, reader: Transaction) -> None:
        self.store, self.process = store, os.getpid()
        weakref.finalize(self, _outlast_tasks, reader).atexit = False


class Version:
    """It is pinned while this object lives and is open, in each process that has a copy."""

    def __init__(self, path: Path, at: str | None, threads: int | None = None) -> None:
        store = Store(path, "r", threads)
        reader = store.read(at)
        self.path, self.state, self._threads = store.path, _core.state(reader._txn()), threads
        self._pin: _Pin | None = _Pin(store, reader)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.path, self.state, self._threads

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.path, self.state, self._threads = state
        self._pin = None
        if not _cluster.runs_here():  # which keeps old tasks in caches; its client has a pin
            self._pin_again()

    def __deepcopy__(self, memo: object) -> Version:
        return self

    def _pin_again(self) -> None:
        """It may be too late, and tensors that have not changed can still be read."""
        self._pin = None
        with contextlib.suppress(Error):
            store = Store(self.path, "r", self._threads)
            self._pin = _Pin(store, self._begin(store))

    def close(self) -> None:
        self._pin = None

    def _store(self) -> Store:
        if (pin := self._pin) and pin.process != os.getpid():
            self._pin_again()
        return pin.store if (pin := self._pin) else Store(self.path, "r", self._threads)

    def _begin(self, store: Store) -> Transaction:
        return Transaction(store, _core.begin_in(store._native(), self.state), writable=False)

    def read(self) -> Transaction:
        """A transaction that sees this version, or else StaleError."""
        return self._begin(self._store())

    def _build(self, builder: Builder, text: str) -> Tensor:
        store = self._store()
        args = text, self.state
        return Tensor(store, None, Value(builder(store._txn(), *args), builder, args))

    def tensor(self, name: str) -> Tensor:
        return self._build(_core.ref_in, name)

    def query(self, text: str) -> Tensor:
        return self._build(_core.query_in, text)
