"""Stores."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from . import _core, _files, _values
from ._catalog import Catalog
from ._errors import CorruptError, InvalidError, MisuseError
from ._files import Path
from ._tensor import Tensor
from ._transaction import Transaction, inside_write_block
from ._values import Builder, Value

Mode: TypeAlias = Literal["r", "r+", "a"]
Progress: TypeAlias = Callable[[str, int, int], object]


class StoreInfo(NamedTuple):
    format: int
    sealed: bool
    version: int
    bytes: int
    free_bytes: int
    readers: int
    oldest_reader: int  # the process that keeps the oldest version, or 0
    oldest_reader_lag: int  # versions since that one


class Store(Catalog):
    """An open store, from `tensordb.open()`. Threads may share it, and it survives fork()."""

    _is_transaction = False

    def __init__(
        self,
        path: Path,
        mode: Mode = "a",
        threads: int | None = None,
        memory: int | None = None,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> None:
        if mode not in ("r", "r+", "a"):
            raise InvalidError(f'mode is "r", "r+" or "a", not {mode!r}')
        is_url = _core.is_url(os.fsencode(path))
        self.path = os.fsdecode(path) if is_url else os.path.realpath(os.fsdecode(path))
        self.mode = mode
        self._limits = threads, memory, timeout
        self._progress = progress
        self._db: _core.Handle | None = None
        self._handles = {}
        self._connect(create=mode == "a")

    def _connect(self, create: bool) -> None:
        threads, memory, timeout = self._limits
        wait = 0 if timeout is None else timeout or -1
        with _files.expecting(self.path):
            self._db = _core.open(
                os.fsencode(self.path),
                create,
                self.mode == "r",
                threads or 0,
                int(memory or 0),
                wait,
                self._progress,
            )
        self._inherited = False
        _stores.add(self)

    def _native(self) -> _core.Handle:
        if self._inherited and self._db is not None:
            self._connect(create=False)
        if (handle := self._db) is None:
            raise MisuseError(f"{self._shown} has been closed")
        return handle

    def read(self, at: str | None = None) -> Transaction:
        """A transaction that sees the store as it is now, or as it was in the snapshot `at`."""
        return Transaction(self, _core.begin(self._native(), False, at), False)

    def write(self) -> Transaction:
        """A transaction that may write. It waits until no other one does."""
        handle = self._native()
        if inside_write_block(self.path):
            raise MisuseError(
                f"this thread already has a write transaction on {self._shown}; write through that"
            )
        return Transaction(self, _core.begin(handle, True, None), True)

    def close(self) -> None:
        """Give up the store and its values. Its open transactions stay usable until they end."""
        handle, self._db = self._db, None
        if handle is not None:
            _core.end_readers(handle)

    @property
    def closed(self) -> bool:
        return self._db is None

    def info(self) -> StoreInfo:
        return StoreInfo(*_core.describe_store(self._native()))

    def verify(self) -> None:
        """Check everything in the file, and raise CorruptError with a note for each fault."""
        faults: list[str] = []
        try:
            _core.verify(self._native(), faults)
        except CorruptError as error:
            for fault in faults:
                error.add_note(fault)
            raise

    def backup(self, path: Path, *, sealed: bool = False) -> None:
        """Copy the store to a new file, while others go on writing.

        A `sealed` copy can never be written, and is safe on a network file system. It can also
        go to an s3:// URL.
        """
        _core.backup(self._native(), os.fsencode(path), sealed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self._shown!r} {'closed' if self.closed else f'mode={self.mode!r}'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path, "r" if self.mode == "r" else "r+", *self._limits)

    def query(self, text: str) -> Tensor:
        """The lazy value of an expression in the language."""
        txn = self._txn()
        return Tensor(self, None, self._value(txn, _core.query_in, (text, _core.state(txn))))

    _writing = write

    def _txn(self) -> _core.Txn:
        return _core.present(self._native())

    def _check_name(self, name: str) -> None:
        _core.check_name(self._native(), name)

    def _stored(self, txn: _core.Txn, name: str) -> Value:
        return _values.stored(txn, name)

    def _value(self, txn: _core.Txn, builder: Builder, args: tuple[Any, ...]) -> Value:
        value = _values.with_recipe(txn, builder, args)
        if builder is _core.call and args[0] == "at":  # a snapshot's name may be given again
            assert value.node
            value.builder, value.args = _core.ref_in, _core.operands(value.node)[0]
        return value


def _mark_inherited() -> None:
    for store in _stores:
        store._inherited = True


_stores: weakref.WeakSet[Store] = weakref.WeakSet()
os.register_at_fork(after_in_child=_mark_inherited)


def open(
    path: Path,
    mode: Mode = "a",
    *,
    threads: int | None = None,
    memory: int | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Store:
    """Open the store at `path`, or a sealed one by its http://, https:// or s3:// URL.

    mode: "a" creates it if it is missing, "r+" does not, and "r" also refuses to write.
    threads: for one evaluation; by default, every core that the process may use.
    memory: the bytes that one transaction may hold; by default 256 MiB.
    timeout: the seconds that a writer waits for another, by default for ever; or that a server
        may be silent for, by default 15.
    progress: called as `progress(stage, done, total)` during long calls. It may raise to cancel.
    """
    return Store(path, mode, threads, memory, timeout, progress)


def compact(path: Path) -> None:
    """Give a store's unused space back to the file system. Nobody may have it open."""
    with _files.expecting(path):
        _core.compact(os.fsencode(path))


@contextlib.contextmanager
def writing_to(target: Path | Catalog) -> Iterator[Catalog]:
    """The transaction that `target` is, or a new one on the store that it is or names."""
    with contextlib.ExitStack() as stack:
        if not isinstance(target, Catalog):
            target = stack.enter_context(Store(target))
            _core.make_provisional(target._native())  # a failure leaves no new file
        yield stack.enter_context(target._writing())
