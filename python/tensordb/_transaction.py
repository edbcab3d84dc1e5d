"""Transactions."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any, NoReturn, Self

from . import _core, _operands, _values
from ._catalog import Catalog, Fate
from ._errors import DTypeError, Error, MisuseError, NotFoundError, ReadOnlyError
from ._tensor import Tensor
from ._values import Builder, Value

_write_blocks: weakref.WeakValueDictionary[str, Transaction] = weakref.WeakValueDictionary()


def inside_write_block(path: str) -> bool:
    """Whether this thread would wait for itself. The library knows only a writer's latest user."""
    tx = _write_blocks.get(path)
    return (
        tx is not None and not tx._ended and tx._entered_by == (os.getpid(), threading.get_ident())
    )


class Transaction(Catalog):
    """One view of a store, from `Store.read()` or `Store.write()`.

    As a context manager it commits on exit, or rolls back on an exception. One that is dropped
    rolls back. Threads that share it take turns.
    """

    _is_transaction = True
    _store: Catalog

    def __init__(self, store: Catalog, txn: _core.Txn, writable: bool) -> None:
        self.path = store.path
        self.writable = writable
        self._store = store
        self._own = txn
        self._handles = {}
        self._followed: dict[int, tuple[Tensor, _core.Node]] = {}  # the store's handles, by id
        self._ended = False
        self._failure: str | None = None  # of a call that it has only part of
        self._entered_by: tuple[int, int] | None = None

    def commit(self) -> None:
        """Make every write durable and visible, all or none, and end the transaction."""
        if self._failure:
            self.abort()
            raise MisuseError(f"nothing was committed, since {self._failure}")
        self._ended = True
        if not self._followed:
            return _core.end(self._own, True)
        fates = self._fates_in_store()
        lost = [fate for fate in fates if not isinstance(fate.outcome, str)]
        undone = [Fate(fate.handle, fate.handle._name or "", {}) for fate in lost]
        self._store._rebind(lost)  # first, so that no thread sees another tensor through them
        try:
            _core.end(self._own, True)
        except BaseException:
            self._store._rebind(undone)
            raise
        self._store._rebind([fate for fate in fates if isinstance(fate.outcome, str)])

    def _fates_in_store(self) -> list[Fate]:
        fates = []
        while self._followed:
            handle, followed = self._followed.popitem()[1]
            with contextlib.suppress(Error):  # it was never committed, or the store is closed
                if isinstance(name := _core.fate(followed), str):
                    fates.append(Fate(handle, name, {}))
                else:
                    fates.append(Fate(handle, handle._fixed(), dict(handle.attrs)))
        return fates

    def abort(self) -> None:
        """End the transaction and discard its writes. Does nothing if it has ended."""
        self._ended = True
        self._followed.clear()
        _core.end(self._own, False)

    rollback = abort

    def __enter__(self) -> Self:
        if self.writable:
            self._entered_by = os.getpid(), threading.get_ident()
            _write_blocks[self.path] = self
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self.writable and kind is None and not self._ended:
            self.commit()
        else:
            self.abort()

    def __repr__(self) -> str:
        state = "ended" if self._ended else "writing" if self.writable else "reading"
        return f"<Transaction {self._shown!r} {state}>"

    def __reduce__(self) -> NoReturn:
        raise DTypeError("a transaction cannot be pickled; pass the store, and begin another there")

    def query(self, text: str) -> Tensor:
        """The lazy value of an expression in the language."""
        return Tensor(self, None, _operands.build(self, _core.query, text))

    def _txn(self) -> _core.Txn:
        return self._own

    _native = _txn

    def _check_name(self, name: str) -> None:
        _core.ref(self._own, name)

    def _writing(self) -> AbstractContextManager[Transaction]:
        if not self.writable:
            raise ReadOnlyError("cannot write in a read transaction")
        if self._failure:
            raise MisuseError(f"the transaction can only be rolled back, since {self._failure}")
        self._writes += 1
        return contextlib.nullcontext(self)

    @contextlib.contextmanager
    def _finishing(self, has_written: bool = True) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if has_written and not self._failure:
                self._failure = f"a call failed when it had stored only part: {error!r}"
            raise

    def _stored(self, txn: _core.Txn, name: str) -> _core.Node:
        return _core.ref(txn, name)

    def _value(self, txn: _core.Txn, builder: Builder, args: tuple[Any, ...]) -> Value:
        if self.writable:
            return _values.in_writer(txn, builder, args)
        return Value(builder(txn, *_values.lower(txn, args)), steps=1)

    def _follow(self, handles: list[Tensor]) -> Iterator[tuple[Tensor, _core.Node]]:
        for handle in handles:
            with contextlib.suppress(NotFoundError):
                yield handle, _core.follow(self._own, handle._name or "")

    @contextlib.contextmanager
    def _rebinding(self, names: Iterable[str] | None) -> Iterator[None]:
        """Its own handles learn what became of their tensors at once, and the store's at commit."""
        unseen = [x for x in self._store._live_handles(names) if id(x) not in self._followed]
        self._followed |= {id(pair[0]): pair for pair in self._follow(unseen)}
        own = [(x, node, dict(x.attrs)) for x, node in self._follow(self._live_handles(names))]
        try:
            yield
        finally:
            with contextlib.suppress(Error):  # a transaction that is broken says so at its next use
                self._rebind([Fate(x, _outcome(node), attrs) for x, node, attrs in own])


def _outcome(followed: _core.Node) -> str | Value:
    fate = _core.fate(followed)
    return fate if isinstance(fate, str) else Value(fate)
