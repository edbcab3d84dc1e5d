"""One version of a store, for tasks in other processes to agree on."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _leases
from ._errors import BusyError, Error, MisuseError, NotFoundError, StaleError
from ._store import Store
from ._transaction import Transaction

RETRY_SECONDS = 0.1


def dask_clients() -> list[Any]:
    module = sys.modules.get("distributed.client")
    return [c for c in module.Client._instances if c.status == "running"] if module else []


def _is_pending(client: Any, key: object) -> bool:
    state = client.futures.get(key)
    return client.status == "running" and state is not None and state.status == "pending"


def _sweep(path: str, timeout: float) -> bool:
    """False if it is worth trying again. Whatever else fails, a later writer will sweep."""
    try:
        with Store(path, "r+", timeout=timeout) as db, db.write():
            pass  # a store's first write sweeps
    except Error as error:
        return not isinstance(error, BusyError | MisuseError)
    return True


def _release(path: str, name: str, descriptor: int, process: int) -> None:
    """This may run anywhere, even inside a write transaction, so it never waits."""
    if process != os.getpid():
        return
    # After persist() or submit(), tasks run on though the arrays that they came from are gone.
    futures = [(client, key) for client in dask_clients() for key in list(client.futures)]
    running = [future for future in futures if _is_pending(*future)]

    def finish_later(locked: bool) -> None:
        while running:
            if _is_pending(*running[-1]):
                time.sleep(RETRY_SECONDS)
            else:
                running.pop()
        if locked:
            _leases.unlock(name, descriptor)
        while not _sweep(path, 0):
            time.sleep(RETRY_SECONDS)

    if not running:
        _leases.unlock(name, descriptor)
        if _sweep(path, 0):
            return
    with contextlib.suppress(RuntimeError):  # no thread starts while the interpreter exits
        threading.Thread(target=finish_later, args=(bool(running),), daemon=True).start()


class Lease:
    """Keeps the present version of a store readable, for as long as this object lives."""

    def __init__(self, path: str, timeout: float | None) -> None:
        with Store(path, "r+", timeout=timeout) as db, db.write() as tx:
            self.name, descriptor = _leases.lock(path)
            self.version = tx.version
            weakref.finalize(self, _release, path, self.name, descriptor, os.getpid())
            tx.snapshot(self.name)
        _held[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # it stays with the process that took it


_held: weakref.WeakValueDictionary[str, Lease] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_held.clear)


class Version(NamedTuple):
    path: str
    number: int
    snapshot: str | None
    file: tuple[int, ...] | None = None  # without a snapshot, what tells this file from another
    lease: Lease | None = None

    @contextlib.contextmanager
    def read(self, threads: int | None = None) -> Iterator[Transaction]:
        """A transaction that sees this version, or else StaleError."""
        gone = StaleError(
            f"version {self.number} of {self.path}, which this array was made from, is gone; "
            "make the array again, from a snapshot if the store is being written"
        )
        with Store(self.path, "r", threads) as db:
            try:
                tx = db.read(self.snapshot)
            except NotFoundError:
                raise gone from None
            with tx:
                if tx.version != self.number or (self.file and self.file != _identity(db)):
                    raise gone
                yield tx

    def key(self) -> tuple[object, ...]:
        return self[:4]


def _identity(db: Store) -> tuple[int, ...]:
    status = os.stat(db.path)
    return (status.st_size, int(status.st_mtime)) if db.info().sealed else (status.st_ino,)


def seen_by(tx: Transaction, at: str | None) -> Version:
    """The version that `tx` reads, which nothing keeps unless it is the snapshot `at`."""
    return Version(tx.path, tx.version, at, None if at else _identity(tx._store))


def pin(version: Version, *, or_later: bool, timeout: float | None = None) -> Version:
    """`version` with a lease, if it needs one and the store can take one now."""
    if version.snapshot:
        return version
    with Store(version.path, "r") as db:
        snapshots = db.snapshots()
    # Taking a lease makes a version that differs in nothing else, so the lease stands for both.
    for name, snapshot in snapshots.items():
        if (lease := _held.get(name)) and version.number - snapshot.version in (0, 1):
            break
    else:
        try:
            lease = Lease(version.path, timeout)
        except (PermissionError, BusyError, MisuseError):
            return version
        if lease.version != version.number and not or_later:
            return version
    return Version(version.path, lease.version, lease.name, None, lease)
