"""What a tensor is made of, and what it needs of the store or transaction that it comes from.

1. A handle is a name. It is looked up at each use, so it shows every write.
2. Anything else is a value, or a single cell that has been read. It never changes by itself.
   One that NumPy would give memory of its own can be assigned to, which changes nothing else.
3. A view is a value that also knows the way from a handle to its cells, and so can be written to.
4. A store's handle loses its name just before the commit that takes it. So whoever has a
   transaction first, and then still finds the name, has the right tensor in that transaction.
"""

from __future__ import annotations

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from . import _arrays, _core
from ._arrays import Cell, Shape
from ._errors import StaleError
from ._values import PLAIN, SEQUENCES, Builder, Value


class Owner(ABC):
    """A store or a transaction."""

    path: str
    _is_transaction: bool
    _is_scratch = False  # the store of values that read no store
    _store: Owner | None = None  # of a transaction
    _writes = 0  # how often a transaction has been asked to write

    @abstractmethod
    def _native(self) -> _core.Txn | _core.Handle: ...

    @abstractmethod
    def _txn(self) -> _core.Txn:
        """The transaction itself, or a reader of the store as it is now."""

    @abstractmethod
    def _writing(self) -> AbstractContextManager[Owner]:
        """The transaction itself, or a new one on the store."""

    @abstractmethod
    def _value(self, txn: _core.Txn, builder: Builder, args: tuple[Any, ...]) -> Value:
        """`builder(txn, *args)`, of captured arguments."""

    @abstractmethod
    def _stored(self, txn: _core.Txn, name: str) -> Value | _core.Node:
        """A handle, as an argument for `_value()` with this `txn`."""

    @abstractmethod
    def _handle(self, name: str) -> Lazy: ...

    @property
    def _shown(self) -> str:
        """The path for messages. The query of a URL may be a signature, so it is left out."""
        return self.path.partition("?")[0] if _core.is_url(os.fsencode(self.path)) else self.path

    def _rebinding(self, names: Iterable[str] | None) -> AbstractContextManager[None]:
        """Around a transaction's call that may take these names, or any, from their tensors."""
        return contextlib.nullcontext()

    def _finishing(self, has_written: bool = True) -> AbstractContextManager[None]:
        """Around the rest of a call that has written: if that fails, nothing can be committed."""
        return contextlib.nullcontext()


class View(NamedTuple):
    handle: Lazy
    shape: Shape  # that the handle had, which a negative index counted from
    writes: int  # that its transaction had been asked for when the values were taken
    steps: tuple[tuple[Builder, tuple[Any, ...]], ...]  # each builds on the one before

    def then(self, builder: Builder, *args: Any) -> View:
        return View(self.handle, self.shape, self.writes, (*self.steps, (builder, args)))

    def steps_from(self, shape: Shape) -> tuple[tuple[Builder, tuple[Any, ...]], ...]:
        """The way to the same cells of the tensor, which now has this shape."""
        if shape == self.shape:
            return self.steps
        if len(shape) != len(self.shape) or any(n < was for n, was in zip(shape, self.shape)):
            raise StaleError(
                f"this view was taken when '{self.handle._name}' had shape {self.shape}, and it "
                f"now has {shape}; take the view again"
            )
        return (_core.select, (tuple(slice(n) for n in self.shape),)), *self.steps


class Lazy:
    __slots__ = (
        "__weakref__",
        "_content",
        "_is_own",
        "_last_attrs",
        "_name",
        "_owner",
        "_update",
        "_view",
    )

    def __init__(
        self,
        owner: Owner,
        name: str | None,
        content: Value | Cell | None = None,
        view: View | None = None,
        is_own: bool = False,
    ) -> None:
        self._owner = owner
        self._name = name
        self._content = content
        self._view = view
        self._is_own = is_own  # it shows no other tensor's cells
        self._update: tuple[Any, ...] | None = None  # see _tensor.py

    def _lose_name(self, value: Value | Cell, attrs: Mapping[str, Any]) -> None:
        """For a handle whose tensor has been replaced or deleted."""
        self._name, self._content, self._last_attrs = None, value, attrs

    def _take_name(self, name: str) -> None:
        self._name, self._content = name, None

    def _open(self) -> tuple[_core.Txn, _core.Node]:
        """Its node in a transaction that this thread can use. A handle's follows later writes."""
        content, owner = self._content, self._owner
        if not isinstance(content, Value):
            txn = owner._txn()
            if content is not None:
                return txn, _arrays.wrap(txn, _arrays.of_cell(content))
            return (txn, _core.ref(txn, name)) if (name := self._name) else self._open()
        if (
            not owner._is_transaction
            and content.node
            and (at_hand := _core.txn_at_hand(content.node))
        ):
            return at_hand, content.node
        node = content.node_in(txn := owner._txn())
        if not (content.node and _core.txn_of(content.node)):
            content.node = node  # which pins its versions in this process
        return txn, node

    def _node(self) -> _core.Node:
        return self._open()[1]

    def _form(self) -> tuple[Shape, int, bool]:
        content = self._content
        if isinstance(content, tuple):
            return (), content[1], False
        if isinstance(content, Value) and content.node and _core.txn_of(content.node):
            return _core.form(content.node)
        return _core.form(self._node())

    def _fixed(self) -> Value | Cell:
        """What it holds now."""
        if self._content is not None:
            return self._content
        txn = self._owner._txn()
        if (name := self._name) is None:
            return self._fixed()
        stored = self._owner._stored(txn, name)
        return stored if isinstance(stored, Value) else Value(_core.fix(stored))


def tensors_in(values: Iterable[Any]) -> list[Lazy]:
    found = []
    for value in values:
        if type(value) in PLAIN:
            continue
        if isinstance(value, Lazy):
            found.append(value)
        elif isinstance(value, SEQUENCES):
            found += tensors_in(value)
        elif _arrays.is_dict(value):
            found += tensors_in(value.values())
    return found


def lead_of(values: Iterable[Any]) -> Lazy | None:
    """The tensor whose owner builds what is made from them all."""
    lead = None
    for tensor in tensors_in(values):
        if (
            lead is None
            or lead._owner._is_scratch
            or (tensor._owner._is_transaction and not lead._owner._is_transaction)
        ):
            lead = tensor
    return lead


def owner_for(tensor: Lazy, operands: Iterable[Any]) -> Owner:
    """Of a part of `tensor` or a change to it. One that reads no store joins its operands'."""
    lead = lead_of(operands) if tensor._owner._is_scratch else None
    return (tensor if lead is None else lead)._owner
