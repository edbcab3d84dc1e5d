"""The lazy tensor."""

from __future__ import annotations

import contextlib
import importlib
import math
import operator
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import (
    _arrays,
    _augmented,
    _batches,
    _blocks,
    _callers,
    _copies,
    _core,
    _deferring,
    _entries,
    _functions,
    _labels,
    _numpy,
    _operands,
    _sparse,
    _text,
    _values,
    _writes,
)
from ._arrays import Array, Box, Cell, Shape, ShapeLike
from ._attributes import Attributes
from ._dates import DateFields
from ._errors import DTypeError, Error, InvalidError, NotFoundError, ShapeError
from ._lazy import Owner, View, owner_for
from ._operators import Operators
from ._values import Value


def _axis_of(name: str, dims: list[str | None], axis: SupportsIndex | str) -> int:
    if not isinstance(axis, str):
        return operator.index(axis)
    if axis not in dims:
        raise NotFoundError(f"'{name}' has no dimension '{axis}'")
    return dims.index(axis)


def _is_date(txn: _core.Txn, cell: _core.Node, view: View | None) -> bool:
    """Most tensors have no units, which is quicker to tell."""
    name = view and view.handle._name
    with contextlib.suppress(NotFoundError):
        if name and "units" not in _core.attr_list(txn, name):
            return False
    return bool(_core.dates(cell))


class Tensor(Operators):
    """A handle on a stored tensor, or a value: lazy, and fixed when it is made."""

    __slots__ = ()
    __array_priority__ = 20.0  # above that of masked and sparse arrays
    __pandas_priority__ = 5000  # or pandas would take a tensor for a list

    @property
    def shape(self) -> Shape:
        return self._form()[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return _arrays.dtype_of(self._form()[1])

    @property
    def sparse(self) -> bool:
        return self._form()[2]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """What it would take as a dense array."""
        return self.size * self.itemsize

    @property
    def name(self) -> str | None:
        """The name of a stored tensor; None for a value."""
        return self._name

    @property
    def dims(self) -> tuple[str | None, ...]:
        """The name of each axis. Those of a stored tensor can be set."""
        names = _core.dims(self._node())
        if None in names and _callers.is_xarray():
            raise AttributeError("dims")  # it would take None for a name
        return tuple(names)

    @dims.setter
    def dims(self, names: Iterable[str | None]) -> None:
        with self._owner._writing() as tx:
            name = self._stored("dimension names to set")
            _core.set_dims(tx._txn(), name, (names,) if isinstance(names, str) else tuple(names))

    @property
    def coords(self) -> Mapping[str, Tensor]:
        """The labels of each dimension that has any, as lazy vectors."""
        make = _labels.xarray_coordinates if _callers.is_xarray() else _labels.Coordinates
        coords: Mapping[str, Tensor] = make(self)
        return coords

    @property
    def variable(self) -> Any:
        """Only for xarray, when a tensor is the operand of a DataArray."""
        if not _callers.is_xarray():
            raise AttributeError("a tensor has no attribute 'variable'")
        return _labels.xarray_variable(self)

    @property
    def attrs(self) -> Any:
        """The `Attributes` of a stored tensor. Once it has lost its name they cannot be changed."""
        if self._name is None and hasattr(self, "_last_attrs"):
            return types.MappingProxyType(self._last_attrs)
        return Attributes(self._owner, self._stored("attributes"))

    @property
    def dt(self) -> DateFields:
        """The parts of dates, as in `time.dt.month`."""
        return DateFields(self)

    @property
    def chunks(self) -> Shape | None:
        """The shape of the chunks of a stored dense tensor, or None."""
        return None if self.name is None else self._describe("chunks")[0]

    @property
    def fill(self) -> Any:
        """What a cell of a stored or sparse tensor holds until it is written."""
        if self._form()[1] == _arrays.STR:
            return None
        if self.name is not None:
            return np.frombuffer(self._describe("fill")[1], self.dtype)[0]
        node = self._node()
        return _entries.fill_of(node, _core.form(node)[1])

    @property
    def categories(self) -> Array | None:
        """Those of a categorical, in their order; None for any other tensor."""
        node = self._node()
        return _arrays.read(_core.text_words(node)) if _core.text_kind(node) else None

    @property
    def ordered(self) -> bool:
        """Whether it is a categorical whose order also decides `<`, `min` and `max`."""
        return _core.text_kind(self._node()) == _text.ORDERED

    @property
    def codes(self) -> Any:
        """The place of each cell of a categorical among its categories, or -1 if it is missing."""
        return _functions.call("codes", self)

    @property
    def stored_cells(self) -> int:
        """The entries of a sparse tensor, or the cells in the stored chunks of a dense one."""
        return self._describe("stored cells")[2]

    @property
    def stored_bytes(self) -> int:
        return self._describe("stored bytes")[3]

    @property
    def tolerance(self) -> float | None:
        """How far a stored tensor's values may be from those written; None if it is lossless."""
        return None if self.name is None else self._describe("a tolerance")[4] or None

    def _stored(self, what: str) -> str:
        if self.name is None:
            raise AttributeError(f"only a stored tensor has {what}, not a value made from one")
        return self.name

    def _describe(self, what: str) -> tuple[Shape | None, bytes, int, int, float]:
        return _core.describe(self._owner._txn(), self._stored(what))

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise DTypeError("a tensor without axes has no length")
        return shape[0]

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
            if _is_date(txn, part, view):  # a value that keeps its units, and no view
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

    def sel(
        self,
        indexers: Mapping[str, Any] | None = None,
        method: str | None = None,
        tolerance: Any = None,
        **labels: Any,
    ) -> Any:
        """Select by label, as in xarray. Single labels and ranges give a view."""
        return _labels.select("sel", self, {**(indexers or {}), **labels}, method, tolerance)

    def isel(self, indexers: Mapping[str, Any] | None = None, **positions: Any) -> Any:
        """Index by the names of dimensions."""
        return _labels.select("isel", self, {**(indexers or {}), **positions})

    def _select(self, items: tuple[Any, ...]) -> Tensor:
        owner = owner_for(self, items)
        return Tensor(owner, None, _operands.build(owner, _core.select, self, items))

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._is_own and not _callers.assigns_to_temporary(sys.getrefcount(self)):
            return _writes.assign_to_value(self, key, value)
        if isinstance(value, Tensor) and (update := value._update) is not None:
            value._update = None
            if update == _augmented.WRITTEN and _augmented.is_under_way():
                return _writes.refresh(self)
            may_be_old = self._view or not self._owner._is_transaction
            if update and may_be_old and _augmented.is_under_way():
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
            self._update = _augmented.WRITTEN if self._view else None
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

    def compute(self, out: Array | None = None) -> Any:
        """The values: an ndarray, or a SciPy coo_array for a sparse result whose fill is 0.

        With `out`, which has this shape and any strides, they are converted as by storing.
        """
        if out is None and isinstance(cell := self._content, tuple):
            return _arrays.of_cell(cell)
        txn, node = self._open()
        if out is not None and out.dtype.kind in "TO":
            np.copyto(out, _arrays.read(_core.convert(txn, node, _arrays.STR)))
            return out
        if out is not None:
            if not out.dtype.isnative:
                raise DTypeError("`out` must have the byte order of this machine")
            _core.read(_core.convert(txn, node, _arrays.code_of(out.dtype)), out)
            return out
        shape, code, sparse = _core.form(node)
        if sparse and shape and code != _arrays.STR and not _entries.fill_of(node, code):
            return _sparse.to_scipy(node, shape, code)
        return _arrays.read(node)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidError("a tensor cannot be seen as an array without making one")
        if _sparse.is_scipy_product():
            return np.empty((), object)
        cell = self._content
        array = _arrays.of_cell(cell) if isinstance(cell, tuple) else _arrays.read(self._node())
        return array if dtype is None else array.astype(dtype, copy=False)

    def persist(self) -> Tensor:
        """Evaluate now, into memory or a temporary file."""
        owner = self._owner
        if owner._is_transaction:
            return Tensor(owner, None, Value(_core.persist(self._node())), None, True)
        data = _operands.capture_data(owner, fixed := self.copy(), copy=True)
        args = data, *_copies.describe(fixed._node())
        return Tensor(owner, None, owner._value(owner._txn(), _copies.restore, args), None, True)

    def to_scipy(self, format: str = "coo") -> Any:
        """The non-zero cells, as a SciPy sparse array in a format such as "csr" or "csc"."""
        node = self._node()
        shape, code, _ = _core.form(node)
        if fill := _entries.fill_of(node, code):
            raise InvalidError(
                f"SciPy has no fill value but 0, and this one is {fill}; use to_pydata()"
            )
        return _sparse.to_scipy(node, shape, code, format)

    def matvec(self, vectors: Any) -> Array:
        """`self @ vectors`, computed. By these four, SciPy takes a matrix as an operator."""
        return np.asarray(self @ np.asarray(vectors))

    def rmatvec(self, vectors: Any) -> Array:
        """The same with the conjugate transpose."""
        return np.asarray(self.T @ np.asarray(vectors).conj()).conj()

    matmat, rmatmat = matvec, rmatvec

    def to_pydata(self) -> Any:
        """The entries and the fill value, as a `sparse.COO`."""
        return _sparse.to_pydata(self._node())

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

    def item(self) -> Any:
        """The value of a tensor of one cell, as a Python number, str or None."""
        if isinstance(cell := self._content, tuple):
            return np.ndarray((), _arrays.dtype_of(cell[1]), cell[0]).item()
        node = self._node()
        if math.prod(shape := _core.form(node)[0]) != 1:
            raise ShapeError(
                f"a tensor of shape {shape} is not a single value; for its truth, "
                "use any() or all()"
            )
        return _arrays.read(node).item()

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def explain(self) -> str:
        """The plan by which it would be evaluated."""
        return "\n".join(line.rstrip("\n") for line in _core.explain(self._node()))

    # Python's and NumPy's protocols

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise DTypeError("only a tensor that is a single integer can be used as one")
        return operator.index(self.item())

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __str__(self) -> str:
        return "".join(_core.show(self._node()))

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
        return _numpy.ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _numpy.array_function(func, types, args, kwargs)

    # The array API standard

    @property
    def __array_namespace__(self) -> Callable[..., types.ModuleType]:
        """Hidden from xarray, which would look there for all of NumPy, and not index by points."""
        if _callers.is_xarray():
            raise AttributeError("__array_namespace__")
        return _namespace

    @property
    def device(self) -> str:
        return "cpu"

    def to_device(self, device: object, /, *, stream: object = None) -> Tensor:
        _arrays.check_device(device)
        return self

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __dlpack__(
        self,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The values, computed into memory that the consumer then owns."""
        if copy is False:
            raise BufferError("a tensor has no memory to share, so it is exported only as a copy")
        array = np.asarray(self)
        return array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)


def _namespace(*, api_version: str | None = None) -> types.ModuleType:
    module = importlib.import_module("tensordb.array_api")
    if api_version not in (None, *module.VERSIONS):
        raise InvalidError(f"api_version is one of {module.VERSIONS}, not {api_version!r}")
    return module


def _unpickle(owner: Owner, content: Value | Cell, view: View | None, is_own: bool) -> Tensor:
    tensor = Tensor(owner, None, content, view, is_own)
    with contextlib.suppress(Error):  # which is raised again when it is used
        tensor._open()
    return tensor
