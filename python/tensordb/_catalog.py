"""What a store and a transaction have in common: tensors by name, and the ways to change them."""

from __future__ import annotations

import datetime
import operator
import weakref
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

from numpy.typing import DTypeLike

from . import _arrays, _core, _files, _functions, _graph, _operands, _storing, _swaps
from ._arrays import ShapeLike
from ._attributes import Attributes
from ._errors import InvalidError, NotFoundError
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._transaction import Transaction


class Snapshot(NamedTuple):
    name: str
    version: int
    time: datetime.datetime


class Catalog(Mapping[str, Tensor]):
    """On a store, each of these methods is a transaction of its own."""

    path: str
    _is_transaction: bool
    _has_stale_views: bool  # whether a write can make a view of a stored tensor stale

    @abstractmethod
    def _native(self) -> _core.Txn | _core.Handle: ...

    @abstractmethod
    def _reading(self) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def _writing(self) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def _can_build(self, other: Catalog) -> bool:
        """Whether the tensors of `other` mean the same when they are built here."""

    @abstractmethod
    def _build(self, builder: _graph.Builder, args: tuple[Any, ...], base: str | None) -> Tensor:
        """The tensor `builder(txn, *args)`, of captured arguments; a view of `base`, if given."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> Tensor:
        _core.check_part(self._native(), name, ())
        tensor = Tensor(self, None, name)
        _swaps.recent.views.append(weakref.ref(tensor))
        return tensor

    def __contains__(self, name: object) -> bool:
        try:
            return isinstance(name, str) and self[name] is not None
        except (NotFoundError, InvalidError):
            return False

    def _names(self) -> list[str]:
        with self._reading() as tx:
            return _core.names(tx._txn)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __setitem__(self, name: str, value: Any) -> None:
        def write(values: Any, former: _swaps.Former | None) -> None:
            self.store(name, values, dims=former.dims if former else None)

        if isinstance(value, Tensor) and value._base:
            _swaps.assign((self, name), value, write)
        else:
            write(value, None)

    def __delitem__(self, name: str) -> None:
        with self._writing() as tx:
            _core.drop(tx._txn, name)
            tx._note_written(name)

    @property
    def version(self) -> int:
        """A number that grows with each commit. A transaction has the one that it began from."""
        with self._reading() as tx:
            return _core.version(tx._txn)

    @property
    def attrs(self) -> Attributes:
        """The attributes of the store."""
        return Attributes(self, "")

    def group_attrs(self, group: str) -> Attributes:
        """The attributes of the tensors whose names start with `group` and a slash."""
        return Attributes(self, group.rstrip("/") + "/" if group.strip("/") else "")

    def query(self, text: str) -> Tensor:
        """The lazy value of an expression in the language."""
        return self._build(_core.query, (text,), None)

    def call(self, function: str, /, *args: Any, **kwargs: Any) -> Tensor:
        """The lazy value of any function of the language, such as `call("arange", 10)`."""
        _functions.respell(function, positional := list(args), kwargs)
        values = _operands.capture(self, (*positional, *kwargs.values()), copy=True)
        is_view = function in _graph.VIEWS and values and isinstance(values[0], Tensor)
        base = values[0]._base if is_view else None
        return self._build(_core.call, (function, tuple(kwargs), values), base)

    def exec(self, statements: str) -> None:
        """Run statements of the language."""
        with self._writing() as tx:
            tx._note_written(*_graph.names_in(statements))
            _core.execute(tx._txn, statements)

    def store(
        self,
        name: str,
        value: Any,
        *,
        dtype: DTypeLike | None = None,
        chunks: ShapeLike | None = None,
        sparse: bool | None = None,
        fill: Any = None,
        dims: Iterable[str | None] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Tensor:
        """Store `value`, replacing any tensor of that name but keeping its attributes.

        `value` is an expression, an array, dense or sparse, or anything sliceable, which is read in
        blocks. `fill` is the tensor's fill value, and goes into masked cells in place of NaN.
        """
        code = None if dtype is None else _arrays.code_of(dtype)
        layout = _storing.Layout(code, _arrays.optional_lengths(chunks), sparse, fill)
        with self._writing() as tx:
            _storing.store(tx, name, value, layout)
            tx._describe_as(name, dims, attrs)
        return Tensor(self, None, name)

    def create(
        self,
        name: str,
        shape: ShapeLike,
        dtype: DTypeLike = float,
        *,
        chunks: ShapeLike | None = None,
        sparse: bool = False,
        fill: Any = 0,
        dims: Iterable[str | None] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Tensor:
        """Make a tensor that holds `fill` everywhere, in constant time. The name must be free."""
        code = _arrays.code_of(dtype)
        form = code, _arrays.lengths(shape), _arrays.optional_lengths(chunks), sparse
        with self._writing() as tx:
            _core.create(tx._txn, name, (*form, _arrays.scalar_bytes(tx._txn, fill, code)))
            tx._describe_as(name, dims, attrs)
        return Tensor(self, None, name)

    def append(self, name: str, values: Any, axis: SupportsIndex | str = 0) -> None:
        """Grow a tensor along an axis or a named dimension, by `values` or by a single slice."""
        with self._writing() as tx:
            target = _core.ref(tx._txn, name)
            dims, given = _core.dims(target), getattr(values, "dims", ())
            if given and None not in given and len(set(given) & set(dims)) == len(given):
                values = values.transpose(*(dim for dim in dims if dim in given))
            if isinstance(axis, str):
                if axis not in dims:
                    raise NotFoundError(f"'{name}' has no dimension '{axis}'")
                axis = dims.index(axis)
            _core.append(name, tx._operand(values, _core.form(target)[1]), operator.index(axis))
            tx._note_written(name)

    def resize(self, name: str, shape: ShapeLike) -> None:
        """Cells keep their coordinates; those outside `shape` are lost, and new ones are fill."""
        with self._writing() as tx:
            _core.resize(tx._txn, name, _arrays.lengths(shape))
            tx._note_written(name)

    def rechunk(self, name: str, chunks: ShapeLike | None = None) -> None:
        with self._writing() as tx:
            _core.rechunk(tx._txn, name, _arrays.optional_lengths(chunks))

    def rename(self, name: str, new_name: str) -> None:
        with self._writing() as tx:
            _core.rename(tx._txn, name, new_name)
            tx._note_written(name, new_name)

    def snapshots(self) -> dict[str, Snapshot]:
        with self._reading() as tx:
            rows = _core.snapshot_list(tx._txn)
        return {
            name: Snapshot(name, version, datetime.datetime.fromtimestamp(time, datetime.UTC))
            for name, version, time in rows
        }

    def snapshot(self, name: str) -> None:
        """Name the present state, with a transaction's writes so far. It copies nothing."""
        with self._writing() as tx:
            _core.snapshot_create(tx._txn, name)

    def delete_snapshot(self, name: str) -> None:
        with self._writing() as tx:
            _core.snapshot_delete(tx._txn, name)

    def restore(self, snapshot: str) -> str:
        """Go back to a snapshot. The present state is kept as another, whose name is returned."""
        with self._writing() as tx:
            taken = tx.snapshots()
            names = (f"before-restore-{number}" for number in range(1, len(taken) + 2))
            kept = next(name for name in names if name not in taken)
            if snapshot in taken:
                tx.snapshot(kept)
            _core.snapshot_restore(tx._txn, snapshot)
            tx._note_written(_graph.ANY_TENSOR)
        return kept

    import_file = _files.import_file
    export = _files.export
