"""The lazy tensor."""

from __future__ import annotations

import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _core, _functions, _graph, _sparse, _streams
from ._arrays import Array, Box, Shape, ShapeLike
from ._attributes import Attributes
from ._errors import DTypeError, Error, InvalidError, ShapeError
from ._operators import Operators


class Tensor(Operators):
    """A stored tensor, a view of one, or an expression. Nothing is read until it is evaluated."""

    __slots__ = ("_origin",)
    __array_priority__ = 20.0  # above that of masked and sparse arrays

    _origin: tuple[weakref.ref[Tensor], object]  # only of a view: what was indexed, and with what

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
        """The name of a stored tensor; None for a view or an expression."""
        return self._base if self._value is None else None

    @property
    def dims(self) -> tuple[str | None, ...]:
        """The name of each axis. Those of a stored tensor can be set."""
        with self._owner._reading() as tx:
            return tuple(_core.dims(self._node(tx)))

    @dims.setter
    def dims(self, names: Iterable[str | None]) -> None:
        with self._owner._writing() as tx:
            tx._set_dims(self._stored("dimension names to set"), names)

    @property
    def attrs(self) -> Attributes:
        return Attributes(self._owner, self._stored("attributes"))

    @property
    def chunks(self) -> Shape | None:
        """The shape of the chunks of a stored dense tensor, or None."""
        return None if self.name is None else self._describe("chunks")[0]

    @property
    def fill(self) -> Any:
        """What a cell of a stored or sparse tensor holds until it is written."""
        if self.name is not None:
            return np.frombuffer(self._describe("fill")[1], self.dtype)[0]
        with self._owner._reading() as tx:
            return _sparse.fill_of(self._node(tx))

    @property
    def stored_cells(self) -> int:
        """The entries of a sparse tensor, or the cells in the stored chunks of a dense one."""
        return self._describe("stored cells")[2]

    @property
    def stored_bytes(self) -> int:
        return self._describe("stored bytes")[3]

    def _stored(self, what: str) -> str:
        if self.name is None:
            raise AttributeError(f"only a stored tensor has {what}, not a view or an expression")
        return self.name

    def _describe(self, what: str) -> tuple[Shape | None, bytes, int, int]:
        with self._owner._reading() as tx:
            return _core.describe(tx._txn, self._stored(what))

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise DTypeError("a tensor without axes has no length")
        return shape[0]

    # Indexing and writing

    def __getitem__(self, key: Any) -> Tensor:
        owner, name = self._owner, self._base
        if (
            self._value is None
            and name
            and not owner._has_stale_views
            and _core.is_cell(owner._native(), name, key, np.integer)
        ):
            return Tensor(owner, [key], name)
        items, is_view = _graph.subscript(key)
        if not is_view:
            items = _graph.capture(self._owner, items, copy=True)
        result = self._owner._build(_core.select, (self, items), self._base if is_view else None)
        if result._base:
            result._origin = weakref.ref(self), key
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        # In `x[key] += y` the operator has written already, and Python hands the view back.
        origin = getattr(value, "_origin", None) if isinstance(value, Tensor) else None
        if not (origin and origin[0]() is self and origin[1] is key):
            self._write(_core.assign, key, value)

    def add_at(self, key: Any, value: Any) -> None:
        """`self[key] += value`, where an index that repeats adds each time, as in `np.add.at`."""
        self._write(_core.add_at, key, value)

    def _write(self, write: Callable[..., None], key: Any, value: Any) -> None:
        with self._owner._writing() as tx:
            items = _graph.capture(tx, _graph.subscript(key)[0], copy=False)
            target = self._node(tx)
            code = _core.form(target)[1] if write is _core.assign else None
            write(target, _graph.lower(tx, items, {}), tx._operand(value, code))
            tx._note_written(self._base)

    def _update(self, function: str, other: Any) -> Tensor:
        """An in-place operator. Like a NumPy scalar, a single cell of a tensor is only rebound."""
        shape, code, _ = self._form()
        if not shape and self.name is None:
            return _functions.call(function, self, other)
        if self._base is None:
            result = _functions.call(function, self, other)
            if result.shape != shape:
                raise ShapeError(
                    f"a result of shape {result.shape} cannot replace {shape} in place"
                )
            return result._owner._build(_core.convert, (result, code), None)
        with self._owner._writing() as tx:
            target = self._node(tx)
            operands = _graph.lower(tx, (_graph.capture(tx, other, copy=False),), {})
            _core.assign(target, (), _core.call(tx._txn, function, (), (target, *operands)))
            tx._note_written(self._base)
        return self

    def flatten(self, order: str = "C") -> Tensor:
        """As `ravel()`, but never a view that writes to the store."""
        return self.ravel(order=order).copy()

    def append(self, values: Any, axis: SupportsIndex | str = 0) -> None:
        """Grow a stored tensor by `values`, which may also be a single slice."""
        self._owner.append(self._stored("append()"), values, axis)

    def resize(self, shape: ShapeLike) -> None:
        self._owner.resize(self._stored("resize()"), shape)

    def rechunk(self, chunks: ShapeLike | None = None) -> None:
        self._owner.rechunk(self._stored("rechunk()"), chunks)

    # Evaluating

    def _cell(self) -> Array | None:
        """The value, if it is a single cell of a stored tensor."""
        value, name = self._value, self._base
        if type(value) is list and name:
            found = _core.read_cell(self._owner._native(), name, value[0], np.integer)
            if found:
                return np.ndarray((), _arrays.dtype_of(found[0]), found[1])
        return None

    def compute(self, out: Array | None = None) -> Any:
        """The values: an ndarray, or a SciPy coo_array for a sparse result whose fill is 0.

        With `out`, which has this shape and any strides, they are converted as by storing.
        """
        if out is None and (cell := self._cell()) is not None:
            return cell
        with self._owner._reading() as tx:
            node = self._node(tx)
            if out is not None:
                if not out.dtype.isnative:
                    raise DTypeError("`out` must have the byte order of this machine")
                _core.read(_core.convert(tx._txn, node, _arrays.code_of(out.dtype)), out)
                return out
            shape, _, sparse = _core.form(node)
            if sparse and shape and _sparse.fill_of(node) == 0:
                return _sparse.to_scipy(node)
            return _arrays.read(node)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidError("a tensor cannot be seen as an array without making one")
        if (array := self._cell()) is None:
            with self._owner._reading() as tx:
                array = _arrays.read(self._node(tx))
        return array if dtype is None else array.astype(dtype, copy=False)

    def persist(self) -> Tensor:
        """Evaluate now, into memory or a temporary file. The result never goes stale."""
        with self._owner._reading() as tx:
            if tx is self._owner:
                return Tensor(tx, _core.persist(self._node(tx)), None)
            return self._owner.call("array", Tensor(tx, self._node(tx), None))

    def to_scipy(self) -> Any:
        """The non-zero cells, as a `scipy.sparse.coo_array`."""
        with self._owner._reading() as tx:
            return _sparse.to_scipy(self._node(tx))

    def to_pydata(self) -> Any:
        """The entries and the fill value, as a `sparse.COO`."""
        with self._owner._reading() as tx:
            return _sparse.to_pydata(self._node(tx))

    def blocks(self) -> Iterator[tuple[Box, Array]]:
        """Dense blocks that tile the tensor and fit the memory budget, each with its slices."""
        with self._owner._reading() as tx:
            yield from _streams.blocks_of(self._node(tx))

    def entries(self) -> Iterator[tuple[tuple[Array, ...], Array]]:
        """Batches of (coordinates, values) of the cells that are not fill, in row-major order."""
        with self._owner._reading() as tx:
            for *coordinates, values in _sparse.batches_of(self._node(tx)):
                yield tuple(coordinates), values

    def copy_to(self, target: Any) -> None:
        """Write to anything of this shape that takes `target[slices] = array`, block by block."""
        with self._owner._reading() as tx:
            tensor = Tensor(tx, self._node(tx), None)
            if tuple(target.shape) != tensor.shape:
                raise ShapeError(f"the target has shape {target.shape}, not {tensor.shape}")
            own = None if self.name is None else tx[self.name].chunks
            if own is None:
                blocks = tensor.blocks()
            else:
                size = _streams.block_shape(
                    tensor.shape,
                    _streams.BLOCK_BYTES // tensor.itemsize,
                    _streams.chunks_of(target),
                    own,
                )
                blocks = (
                    (box, np.asarray(tensor[box])) for box in _streams.boxes(tensor.shape, size)
                )
            for box, values in blocks:
                target[box or ...] = values

    def __iter__(self) -> Iterator[Any]:
        """The values along the first axis: read-only arrays, or lazy rows if it is sparse."""
        return map(self.__getitem__, range(len(self))) if self.sparse else self._rows(len(self))

    def _rows(self, count: int) -> Iterator[Any]:
        with self._owner._reading() as tx:
            tensor = Tensor(tx, self._node(tx), None)
            step = max(_streams.BLOCK_BYTES * count // max(tensor.nbytes, 1), 1)
            if self._base is None and step < count:
                tensor = tensor.persist()  # or each step would repeat the reductions inside it
            for start in range(0, len(tensor), step):
                rows = np.asarray(tensor[start : start + step])
                rows.flags.writeable = False
                yield from rows

    def item(self) -> Any:
        """The value of a tensor of one cell, as a Python number."""
        if (cell := self._cell()) is not None:
            return cell.item()
        with self._owner._reading() as tx:
            node = self._node(tx)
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
        with self._owner._reading() as tx:
            return "\n".join(line.rstrip("\n") for line in _core.explain(self._node(tx)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        cell = self._cell()
        return float(self.item() if cell is None else cell.item())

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
        with self._owner._reading() as tx:
            return "".join(_core.show(self._node(tx)))

    def __repr__(self) -> str:
        """Shows the values only where that is sure to be cheap."""
        kind = repr(self.name) if self.name else f"view of {self._base!r}" if self._base else "lazy"
        try:
            shape, code, sparse = self._form()
            facts = f"shape={shape} dtype={_arrays.name_of(code)}" + " sparse" * sparse
            facts += f" dims={self.dims}" if any(self.dims) else ""
            return f"<Tensor {kind} {facts}>" + (f"\n{self}" if self._base else "")
        except Error as error:
            return f"<Tensor {kind}: {error}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._owner._is_transaction:
            raise DTypeError(
                "a tensor of a transaction cannot be pickled; compute it, or take it from the "
                "store itself, as in db[name]"
            )
        value = self._value
        if isinstance(value, _graph.Recipe):
            _graph.check_fresh(value)
            value = value._replace(written=None)
        return Tensor, (self._owner, value, self._base)

    def __copy__(self) -> Tensor:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.persist()

    # NumPy's functions, and the rest of the language's

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return _functions.ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _functions.array_function(func, args, kwargs)

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name in _functions.SIGNATURES:
            return functools.partial(_functions.call, name, self)
        return object.__getattribute__(self, name)  # type: ignore[no-any-return]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_functions.SIGNATURES})
