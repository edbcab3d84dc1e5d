"""What a store and a transaction have in common: tensors by name, and the ways to change them."""

from __future__ import annotations

import datetime
import weakref
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, SupportsIndex

from numpy.typing import DTypeLike

from . import _arrays, _core, _differences, _files, _functions, _storing
from ._arrays import Cell, ShapeLike
from ._attributes import Attributes
from ._differences import Difference
from ._lazy import Owner
from ._tensor import Tensor
from ._values import Value


class Snapshot(NamedTuple):
    name: str
    version: int
    time: datetime.datetime


class Fate(NamedTuple):
    """What became of the tensor of a handle."""

    handle: Tensor
    outcome: str | Value | Cell  # its name now or, if it has none, its last value
    attrs: Mapping[str, Any]


class Catalog(Owner, Mapping[str, Tensor]):
    """On a store, each of these methods is a transaction of its own."""

    _handles: dict[str, weakref.ref[Tensor]]  # a name has one at a time

    @abstractmethod
    def _writing(self) -> AbstractContextManager[Catalog]: ...

    @abstractmethod
    def _check_name(self, name: str) -> None:
        """Raise unless a tensor has it."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def _handle(self, name: str) -> Tensor:
        known = self._handles.get(name)
        if known is None or (handle := known()) is None:
            self._handles[name] = weakref.ref(handle := Tensor(self, name))
        return handle

    def _live_handles(self, names: Iterable[str] | None) -> list[Tensor]:
        if names is None:
            names = list(self._handles)
            for name in names:
                if (known := self._handles.get(name)) and known() is None:
                    del self._handles[name]
        handles = [known() for name in names if (known := self._handles.get(name))]
        return [handle for handle in handles if handle is not None]

    def _rebind(self, fates: list[Fate]) -> None:
        for fate in fates:
            self._handles.pop(fate.handle._name or "", None)
        for handle, outcome, attrs in fates:
            if isinstance(outcome, str):
                handle._take_name(outcome)
                self._handles[outcome] = weakref.ref(handle)
            else:
                handle._lose_name(outcome, attrs)

    def __getitem__(self, name: str) -> Tensor:
        self._check_name(name)
        return self._handle(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and _core.exists(self._txn(), name)

    def get(self, name: str, default: Any = None) -> Any:
        return self._handle(name) if name in self else default

    def __iter__(self) -> Iterator[str]:
        return iter(_core.names(self._txn()))

    def __len__(self) -> int:
        return len(_core.names(self._txn()))

    def __setitem__(self, name: str, value: Any) -> None:
        # As after `db[name] += y`, where the operator has written already.
        if not (isinstance(value, Tensor) and value._owner is self and value._name == name):
            self.store(name, value)

    def __delitem__(self, name: str) -> None:
        with self._writing() as tx, tx._rebinding([name]):
            _core.drop(tx._txn(), name)

    @property
    def version(self) -> int:
        """A number that grows with each commit. A transaction has the one that it began from."""
        return _core.state(self._txn())[1]

    @property
    def attrs(self) -> Attributes:
        """The attributes of the store."""
        return Attributes(self, "")

    def group_attrs(self, group: str) -> Attributes:
        """The attributes of the tensors whose names start with `group` and a slash."""
        return Attributes(self, group.rstrip("/") + "/" if group.strip("/") else "")

    @abstractmethod
    def query(self, text: str) -> Tensor:
        """The lazy value of an expression in the language."""

    def call(self, function: str, /, *args: Any, **kwargs: Any) -> Any:
        """The lazy value of any function of the language, such as `call("arange", 10)`."""
        return _functions.apply(Tensor, self, function, args, kwargs)

    def exec(self, statements: str) -> None:
        """Run statements of the language."""
        names = set(_core.unbinds(statements))
        with self._writing() as tx, tx._rebinding(None if "" in names else names):
            _core.execute(tx._txn(), statements)

    def store(
        self,
        name: str,
        value: Any,
        *,
        dtype: DTypeLike | None = None,
        chunks: ShapeLike | None = None,
        sparse: bool | None = None,
        fill: Any = None,
        tolerance: float | None = None,
        dims: Iterable[str | None] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Tensor:
        """Store `value`, replacing any tensor of that name but keeping its attributes.

        `value` is an expression, an array, dense or sparse, or anything sliceable, which is read in
        blocks. `fill` is the tensor's fill value, and goes into masked cells in place of NaN.
        With a `tolerance`, floats take fewer bytes and may be off by that much, now and in any
        later write into the tensor.
        """
        code = None if dtype is None else _arrays.code_of(dtype)
        layout = _storing.Layout(
            code, _arrays.optional_lengths(chunks), sparse, fill, _storing.tolerance_of(tolerance)
        )
        with self._writing() as tx:
            with tx._rebinding([name]):
                _storing.store(tx, name, value, layout)
            tx._describe_as(name, dims, attrs)
        return self._handle(name)

    def update(
        self, values: Mapping[str, Any] | Iterable[tuple[str, Any]] = (), /, **more: Any
    ) -> None:
        """Store several values, reading what they have in common only once."""
        named = dict(values, **more)
        with self._writing() as tx, tx._rebinding(named):
            _storing.store_all(tx, named)

    def create(
        self,
        name: str,
        shape: ShapeLike,
        dtype: DTypeLike = float,
        *,
        chunks: ShapeLike | None = None,
        sparse: bool = False,
        fill: Any = 0,
        tolerance: float | None = None,
        dims: Iterable[str | None] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Tensor:
        """Make a tensor that holds `fill` everywhere, in constant time. The name must be free."""
        layout = _storing.Layout(
            _arrays.code_of(dtype),
            _arrays.optional_lengths(chunks),
            sparse,
            fill,
            _storing.tolerance_of(tolerance),
        )
        with self._writing() as tx:
            _storing.create(tx, name, _arrays.lengths(shape), layout)
            tx._describe_as(name, dims, attrs)
        return self._handle(name)

    def _describe_as(
        self, name: str, dims: Iterable[str | None] | None, attrs: Mapping[str, Any] | None
    ) -> None:
        with self._finishing():
            if dims is not None:
                self._handle(name).dims = dims
            if attrs is not None:
                Attributes(self, name).update(attrs)

    def append(self, name: str, values: Any, axis: SupportsIndex | str = 0) -> None:
        """Grow a tensor along an axis or a named dimension, by `values` or by a single slice."""
        self._handle(name).append(values, axis)

    def resize(self, name: str, shape: ShapeLike) -> None:
        """Cells keep their coordinates; those outside `shape` are lost, and new ones are fill."""
        self._handle(name).resize(shape)

    def trim(self, name: str, count: SupportsIndex, axis: SupportsIndex | str = 0) -> None:
        """Drop the first `count` slices, also from the axis's coordinate and all that it labels."""
        self._handle(name).trim(count, axis)

    def rechunk(self, name: str, chunks: ShapeLike | None = None) -> None:
        self._handle(name).rechunk(chunks)

    def rename(self, name: str, new_name: str) -> None:
        with self._writing() as tx, tx._rebinding([name]):
            _core.rename(tx._txn(), name, new_name)

    def snapshots(self) -> dict[str, Snapshot]:
        rows = _core.snapshot_list(self._txn())
        return {
            name: Snapshot(name, version, datetime.datetime.fromtimestamp(time, datetime.UTC))
            for name, version, time in rows
        }

    def snapshot(self, name: str) -> None:
        """Name the present state, with a transaction's writes so far. It copies nothing."""
        with self._writing() as tx:
            _core.snapshot_create(tx._txn(), name)

    def delete_snapshot(self, name: str) -> None:
        with self._writing() as tx:
            _core.snapshot_delete(tx._txn(), name)

    def diff(self, old: str | None, new: str | None = None) -> list[Difference]:
        """The tensors and attributes that differ between two snapshots. None is the present."""
        return _differences.between(self._txn(), old, new)

    def restore(self, snapshot: str) -> str:
        """Go back to a snapshot. The present state is kept as another, whose name is returned."""
        with self._writing() as tx:
            return _core.snapshot_restore(tx._txn(), snapshot)

    import_file = _files.import_file
    export = _files.export
