"""The lazy tensor."""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np

from . import (
    _arrays,
    _batches,
    _blocks,
    _callers,
    _copies,
    _core,
    _deferring,
    _entries,
    _functions,
    _numpy,
    _operands,
    _values,
    _writes,
)
from ._arrays import Array, Box, Cell, ShapeLike
from ._errors import DTypeError, Error, NotFoundError, ShapeError
from ._lazy import Owner, View, owner_for
from ._readable import Readable
from ._values import Value

# `x[key] += y` must be one transaction, or a concurrent update is lost. Python runs it as three
# calls: `part = x[key]`, `part += y` and `x[key] = part`. The second notes what it did in `_update`
# of its result: (function, y), or this if it has written to the store. The third acts on that note,
# unless a program makes the calls in statements of its own, where `part` is a value like any other.
_WRITTEN = ()


def _axis_of(name: str, dims: list[str | None], axis: SupportsIndex | str) -> int:
    if not isinstance(axis, str):
        return operator.index(axis)
    if axis not in dims:
        raise NotFoundError(f"'{name}' has no dimension '{axis}'")
    return dims.index(axis)


class Tensor(Readable):
    """A handle on a stored tensor, or a value: lazy, and fixed when it is made."""

    __slots__ = ()
    __array_priority__ = 20.0  # above that of masked and sparse arrays
    __pandas_priority__ = 5000  # or pandas would take a tensor for a list

    # Indexing and writing

    def __getitem__(self, key: Any) -> Tensor:
        items = _core.plain_key(key)
        if items is None:
            items, is_plain = _operands.subscript(key)
            if not is_plain:
                picked = self._select(items)
                picked._view = _functions.view_at(self, items) if picked.shape else None
                picked._is_own = bool(picked.shape) and not _functions.picks_a_view(items)
                return picked
        owner, name, view = self._owner, self._name, self._view
        # A cell is read at once: that costs less than keeping its version.
        if name is not None and (cell := _core.read_cell(owner._native(), name, items)):
            return Tensor(owner, None, cell) if self._name else self._select(items)
        if name is None and view is None:
            return self._select(items)
        txn, whole = self._open() if view else (owner._txn(), self._name)
        if whole is None:
            return self._select(items)
        part, form = _core.part(txn, whole, items)
        is_cell = len(items) == len(form) and all(type(item) is int for item in items)
        if is_cell and (code := _core.form(part)[1]) != _arrays.STR:
            if _core.is_timed(part):  # a value that keeps its units, and no view
                return self._select(items)
            return Tensor(owner, None, (_arrays.read(part).tobytes(), code))
        steps = ((_core.select, (items,)),)
        if view is None:
            value = Value(part, _values.part_in, (whole, _core.state(txn), items))
            view = View(self, form, owner._writes, steps)
        else:
            value = Value(part, _core.select, (self._content, items))
            view = View(view.handle, view.shape, view.writes, view.steps + steps)
        return Tensor(owner, None, Value(part) if owner._is_transaction else value, view)

    def _select(self, items: tuple[Any, ...]) -> Tensor:
        owner = owner_for(self, items)
        return Tensor(owner, None, _operands.build(owner, _core.select, self, items))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, Tensor) and _callers.is_xarray():
            value = value.drop_labels()
        if self._is_own and not _callers.assigns_to_temporary(sys.getrefcount(self)):
            return _writes.assign_to_value(self, key, value)
        if isinstance(value, Tensor) and (update := value._update) is not None:
            value._update = None
            if update == _WRITTEN and _callers.is_augmented_assignment():
                return _writes.refresh(self)
            may_be_old = self._view or not self._owner._is_transaction
            if update and may_be_old and _callers.is_augmented_assignment():
                return _writes.modify(self, key, *update)
        _writes.assign(self, key, value)

    def add_at(self, key: Any, value: Any) -> None:
        """`self[key] += value`, where an index that repeats adds each time, as in `np.add.at`."""
        _writes.add_at(self, key, value)

    def _in_place(self, function: str, other: Any) -> Tensor:
        """An in-place operator. Like a NumPy scalar, a single value is only rebound."""
        _deferring.check_in_place(other)
        shape, code, _ = self._form()
        if _writes.is_target(self) and (shape or self._name is not None):
            _writes.modify(self, ..., function, other)
            self._update = _WRITTEN if self._view else None
            return self
        if isinstance(other, Tensor) and other._name is None:
            other = other.copy()  # without its own note, or each would keep all before it alive
        result: Tensor = _functions.call(function, self, other)
        if shape:
            if result.shape != shape:
                raise ShapeError(
                    f"a result of shape {result.shape} cannot replace {shape} in place"
                )
            owner = owner_for(self, [result])
            self._content = _operands.build(owner, _core.convert, result, code)
            self._owner, self._view, result = owner, None, self
        result._update = function, other
        return result

    def copy(self) -> Tensor:
        """The values as they are now, which are read only when they are needed."""
        return Tensor(self._owner, None, self._fixed(), None, True)

    def flatten(self, order: str = "C") -> Tensor:
        """As `ravel()`, but never a view that writes to the store."""
        flat: Tensor = self.ravel(order=order)
        return flat.copy()

    def append(self, values: Any, axis: SupportsIndex | str = 0) -> None:
        """Grow a stored tensor by `values`, which may also be a single slice."""
        with self._owner._writing() as tx:
            name = self._stored("append()")
            target = _core.ref(txn := tx._txn(), name)
            values = _operands.in_order(values, dims := _core.dims(target))
            along = _axis_of(name, dims, axis)
            node = _operands.as_node(tx, txn, values, _core.form(target)[1])
            _core.append(name, node, along)

    def trim(self, count: SupportsIndex, axis: SupportsIndex | str = 0) -> None:
        """Drop the first `count` slices, also from the axis's coordinate and all that it labels."""
        with self._owner._writing() as tx:
            name = self._stored("trim()")
            dims = _core.dims(_core.ref(txn := tx._txn(), name))
            _core.trim(txn, name, operator.index(count), _axis_of(name, dims, axis))

    def resize(self, shape: ShapeLike) -> None:
        with self._owner._writing() as tx:
            _core.resize(tx._txn(), self._stored("resize()"), _arrays.lengths(shape))

    def rechunk(self, chunks: ShapeLike | None = None) -> None:
        with self._owner._writing() as tx:
            _core.rechunk(tx._txn(), self._stored("rechunk()"), _arrays.optional_lengths(chunks))

    # Evaluating

    def persist(self) -> Tensor:
        """Evaluate now, into memory or a temporary file."""
        owner = self._owner
        if owner._is_transaction:
            return Tensor(owner, None, Value(_core.persist(self._node())), None, True)
        data = _operands.capture_data(owner, fixed := self.copy(), copy=True)
        args = data, *_copies.describe(fixed._node())
        return Tensor(owner, None, owner._value(owner._txn(), _copies.restore, args), None, True)

    def blocks(self) -> Iterator[tuple[Box, Array]]:
        """Dense blocks that tile the tensor and fit the memory budget, each with its slices."""
        return _blocks.blocks_of(self.copy()._node())

    def entries(self) -> Iterator[tuple[tuple[Array, ...], Array]]:
        """Batches of (coordinates, values) of the cells that are not fill, in row-major order."""
        batches = _entries.batches_of(self.copy()._node())
        return ((tuple(coordinates), values) for *coordinates, values in batches)

    batches = _batches.batches

    def copy_to(self, target: Any) -> None:
        """Write to anything of this shape that takes `target[slices] = array`, block by block."""
        _blocks.copy(*self.copy()._open(), self.chunks, target)

    def __iter__(self) -> Iterator[Any]:
        """The values along the first axis: read-only arrays, or lazy rows if it is sparse."""
        fixed, view = self.copy(), _functions.view_of(self)
        count = len(fixed)
        if fixed.sparse:
            fixed._view = view
            return map(fixed.__getitem__, range(count))
        is_computed = not view and isinstance(fixed._content, Value) and fixed._content.steps > 0
        return _blocks.rows_of(*fixed._open(), is_computed)

    # Python's and NumPy's protocols

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __repr__(self) -> str:
        """Shows the values only where that is sure to be cheap."""
        base = self._view.handle._name if self._view and _functions.is_plain(self._view) else None
        is_cell = isinstance(self._content, tuple)
        kind = (
            repr(self.name)
            if self.name
            else f"view of {base!r}"
            if base
            else "value"
            if is_cell
            else "lazy"
        )
        try:
            shape, code, sparse = self._form()
            facts = f"shape={shape} dtype={_arrays.name_of(code)}" + " sparse" * sparse
            facts += f" dims={self.dims}" if any(self.dims) else ""
            return f"<Tensor {kind} {facts}>" + (f"\n{self}" if kind != "lazy" else "")
        except Error as error:
            return f"<Tensor {kind}: {error}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._owner._is_transaction:
            raise DTypeError(
                "a tensor of a transaction cannot be pickled; compute it, or take it from the "
                "store itself, as in db[name]"
            )
        if self._name is not None:
            return self._owner._handle, (self._name,)
        return _unpickle, (self._owner, self._content, self._view, self._is_own)

    def __copy__(self) -> Tensor:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.copy()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if _callers.is_xarray():
            inputs = _deferring.by_position(inputs)
        return _numpy.ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if _callers.is_xarray():
            args = _deferring.by_position(args)
        return _numpy.array_function(func, types, args, kwargs)


def _unpickle(owner: Owner, content: Value | Cell, view: View | None, is_own: bool) -> Tensor:
    tensor = Tensor(owner, None, content, view, is_own)
    with contextlib.suppress(Error):  # which is raised again when it is used
        tensor._open()
    return tensor
