"""The array that xarray sees.

1. It holds a dense value whose axes have no names, since xarray does the lining up.
2. Like an ndarray it can be assigned to. That gives it another value, and writes to no store.
3. What is no number, such as a date that `idxmax` picks, is a position in a table in memory.
4. Its namespace is not NumPy itself, which keeps it from numbagg and bottleneck. xarray would not
   index such an array by points, unless it takes xarray's own indexers.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xarray.core import indexing

from . import (
    _adapters,
    _arrays,
    _blockwise,
    _callers,
    _core,
    _foreign,
    _indexers,
    _loading,
    _operands,
    _sources,
)
from ._arrays import Array, Shape
from ._blockwise import is_number
from ._errors import DTypeError, InvalidError, NoFunctionError
from ._functions import call
from ._ours import Ours, Whole
from ._shaped import Shaped
from ._tensor import Tensor
from ._values import PLAIN


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(*args, **kwargs)


def _with_dims(x: Tensor, dims: Sequence[str | None]) -> Tensor:
    return Tensor(x._owner, None, _operands.build(x._owner, _core.with_dims, x, tuple(dims)))


class Chunked(np.lib.mixins.NDArrayOperatorsMixin, indexing.ExplicitlyIndexed, Ours, Shaped):
    """A lazy array that tensordb computes. `tensor` has its values."""

    __slots__ = ("dtype", "shape", "table", "tensor")
    __array_priority__ = 21.0

    def __init__(self, tensor: Tensor, table: Array | None = None) -> None:
        _adapters.install()
        shape, code, sparse = _core.form(node := tensor._node())
        tensor = tensor.todense() if sparse else tensor
        if tensor._name is not None or any(_core.dims(node)):
            tensor = _with_dims(tensor, [None] * len(shape))
        self.tensor = tensor.copy() if tensor._view else tensor
        self.table = table
        self.shape: Shape = shape
        self.dtype: np.dtype[Any] = _arrays.dtype_of(code) if table is None else table.dtype

    @property
    def chunks(self) -> Whole:
        return Whole((n,) for n in self.shape)

    def __len__(self) -> int:
        return len(self.tensor)

    def __iter__(self) -> Iterator[Chunked]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"tensordb.array<shape={self.shape}, dtype={self.dtype}>"

    def _repr_inline_(self, width: int) -> str:
        return "tensordb.array"[:width]

    def copy(self, order: str = "C") -> Chunked:
        twin = object.__new__(Chunked)
        twin.tensor, twin.table = self.tensor, self.table
        twin.shape, twin.dtype = self.shape, self.dtype
        return twin

    def __deepcopy__(self, memo: object) -> Chunked:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return Chunked, (self.tensor, self.table)

    # Evaluating

    def decoded(self, values: Array) -> Array:
        """From those of its tensor."""
        return values if self.table is None else self.table[values.ravel()].reshape(values.shape)

    def compute(self) -> Array:
        return self.decoded(np.asarray(self.tensor))

    def require_room(self) -> None:
        _loading.check_fit("this step of xarray's", [self.tensor])

    def __array__(self, dtype: DTypeLike | None = None, /, *, copy: bool | None = None) -> Array:
        if _callers.is_numpy_or_scipy():  # a DataArray has no way to keep their functions lazy
            _loading.check_fit("this function of NumPy's or SciPy's", [self.tensor])
        return np.asarray(self.decoded(self.tensor.__array__(copy=copy)), dtype)

    def explain(self) -> str:
        """The plan by which it would be evaluated."""
        return self.tensor.explain()

    def item(self) -> Any:
        return self.tensor.item() if self.table is None else self.table[self.tensor.item()].item()

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    # Indexing

    def get_duck_array(self) -> Chunked:
        return self

    def _read(self, how: Callable[[Tensor, Any], Tensor], key: Any) -> Chunked:
        items = key.tuple if isinstance(key, indexing.ExplicitIndexer) else key
        if type(items) is not tuple or _core.plain_key(items) is None:
            return Chunked(how(*_tensors_for((self, items))), self.table)
        if len(items) <= self.ndim and all(item == slice(None) for item in items):
            return self.copy()
        return Chunked(how(self.tensor, items), self.table)

    def _write(self, how: Callable[[Tensor, Any, Tensor], Tensor], key: Any, values: Any) -> None:
        new = of(values if isinstance(values, Chunked) else np.asarray(values, self.dtype))
        (old, cells), table = _in_one_table([self, new.astype(self.dtype)])
        self.tensor, self.table = Chunked(how(*_tensors_for((old, key, cells)))).tensor, table

    def _indexer(self, read: Callable[..., Tensor], write: Callable[..., Tensor]) -> Any:
        return indexing.IndexCallable(
            functools.partial(self._read, read),
            lambda key, values: self._write(write, key.tuple, values),
        )

    @property
    def oindex(self) -> Any:
        return self._indexer(_indexers.outer, _indexers.with_outer)

    @property
    def vindex(self) -> Any:
        return self._indexer(_indexers.vectorized, _indexers.with_vectorized)

    def __getitem__(self, key: Any) -> Chunked:
        return self._read(Tensor.__getitem__, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        is_mask = getattr(key, "dtype", None) == np.bool_ and key.shape == self.shape
        if is_mask and not np.ndim(values):
            return self._write(lambda x, mask, new: call("where", mask, new, x), key, values)
        items = indexing.expanded_indexer(getattr(key, "tuple", key), self.ndim)
        if not all(isinstance(item, int | slice) for item in items):
            raise InvalidError("assign by arrays through the DataArray, or use where()")
        self._write(_indexers.with_outer, items, values)

    # Computing

    def astype(self, dtype: DTypeLike, **options: Any) -> Chunked:
        if not np.can_cast(self.dtype, dtype, options.get("casting") or "unsafe"):
            raise DTypeError(f"casting={options['casting']!r} cannot turn {self.dtype} to {dtype}")
        if self.dtype == (dtype := np.dtype(dtype)):
            return self.copy()
        if self.table is None and is_number(dtype):
            return Chunked(self.tensor.astype(dtype))
        if self.table is not None and self.table.dtype.kind != "O":
            return self._with_table(self.table.astype(dtype))
        return of(self.loaded().astype(dtype))

    def _with_table(self, table: Array) -> Chunked:
        if is_number(table.dtype):
            return Chunked(call("take", *_tensors_for((of(table), self))))
        return Chunked(self.tensor, table)

    def transpose(self, *axes: Any) -> Chunked:
        return Chunked(self.tensor.transpose(*axes), self.table)

    def reshape(self, *shape: Any) -> Chunked:
        return Chunked(self.tensor.reshape(*shape), self.table)

    def ffill(self, axis: int, limit: int | None) -> Chunked:
        is_limited = limit is not None and limit < self.shape[axis] - 1
        return Chunked(self.tensor.ffill(axis, limit if is_limited else None))

    def ranks(self, axis: int) -> Chunked:
        return Chunked(call("rankdata", self.tensor, axis=axis, nan_policy="omit")).astype(float)

    def rolled(self, reduction: str, windows: dict[str, Any], options: dict[str, Any]) -> Chunked:
        return Chunked(getattr(self.tensor.rolling(**windows), reduction)(**options))

    def map_lanes(
        self, func: Callable[[Array], Any], axis: int, dtype: DTypeLike, length: int
    ) -> Chunked:
        lanes = self.tensor.moveaxis(axis, -1)
        (results,) = _blockwise.apply(func, "(i)->(j)", [lanes], [dtype], {"j": length})
        return Chunked(results.moveaxis(-1, axis))

    def by_group(self, labels: Array, axes: tuple[int, ...], op: str, **options: Any) -> Chunked:
        return Chunked(call(op, call("groupby", self.tensor, labels, axes), **options))

    def by_keys(
        self, keys: list[tuple[Any, tuple[int, ...]]], op: str, **options: Any
    ) -> tuple[Chunked, list[Array]]:
        x, *labels = _tensors_for([self, *[of(own) for own, _ in keys]])
        named = {
            f"_key{place}": _with_dims(own, [f"_axis{axis}" for axis in axes])
            for place, (own, (_, axes)) in enumerate(zip(labels, keys))
        }
        x = _with_dims(x, [f"_axis{axis}" for axis in range(x.ndim)])
        result = call(op, call("groupby", x, **named), **options)
        order = [axis for axis, dim in enumerate(result.dims) if dim not in named]
        order += map(result.dims.index, named)
        found = [np.asarray(result.coords[name], np.int64) for name in named]
        return Chunked(result).transpose(order), found

    @property
    def real(self) -> Chunked:
        return Chunked(self.tensor.real) if self.dtype.kind == "c" else self.copy()

    @property
    def imag(self) -> Any:
        return Chunked(self.tensor.imag) if self.dtype.kind == "c" else _full_like(self, 0)

    def conj(self) -> Chunked:
        return Chunked(self.tensor.conj()) if self.dtype.kind == "c" else self.copy()

    conjugate = conj
    T = property(_method(np.transpose))
    all, any, sum, prod = _method(np.all), _method(np.any), _method(np.sum), _method(np.prod)
    min, max, mean = _method(np.min), _method(np.max), _method(np.mean)
    std, var, cumsum = _method(np.std), _method(np.var), _method(np.cumsum)
    argmin, argmax, argsort = _method(np.argmin), _method(np.argmax), _method(np.argsort)
    clip, round, searchsorted = _method(np.clip), _method(np.round), _method(np.searchsorted)
    ravel, flatten, squeeze = _method(np.ravel), _method(np.ravel), _method(np.squeeze)

    def __array_namespace__(self, *, api_version: str | None = None) -> _Namespace:
        return NAMESPACE

    def _is_only_array(self, inputs: tuple[Any, ...]) -> bool:
        """Whether a function of these is one of its table. Unused objects there might fail."""
        is_plain = self.table is not None and self.table.dtype.kind != "O"
        others = [x for x in inputs if x is not self]
        return is_plain and not any(np.ndim(x) or isinstance(x, Chunked) for x in others)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        outs = kwargs.pop("out", ())
        if not all(map(_is_known, map(type, inputs))):
            return NotImplemented
        if method == "__call__" and ufunc.nout == 1 and self._is_only_array(inputs):
            table = ufunc(*[self.table if x is self else x for x in inputs], **kwargs)
            result = self._with_table(table)
        elif _has_others(inputs):
            result = getattr(ufunc, method)(*_loaded(inputs), **kwargs)
        elif method == "__call__" and ufunc.signature is None and "where" not in kwargs:
            result = _wrapped(_cell_by_cell(ufunc, _tensors_for(inputs), kwargs))
        else:
            result = _wrapped(getattr(ufunc, method)(*_tensors_for(inputs), **kwargs))
        if len(outs) > 1 or (outs and "where" in kwargs):
            raise InvalidError(f"{ufunc.__name__} of a lazy array takes no such `out`")
        for out in outs:
            out[...] = result.astype(out.dtype, casting=kwargs.get("casting", "same_kind"))
        return outs[0] if outs else result

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not all(map(_is_known, types)):
            return NotImplemented
        own = _FUNCTIONS.get(func)
        return own(*args, **kwargs) if own else _applied(func, args, kwargs)


def of(data: Any) -> Chunked:
    """Anything dense that can be sliced. It is read only if it is no numbers."""
    if isinstance(data, Chunked):
        return data
    if isinstance(data, Tensor) and is_number(data.dtype):
        return Chunked(data)
    if _sources.is_dask(data) and is_number(data.dtype):
        return Chunked(_foreign.of_sliceable(data, data.chunksize))
    if is_number((array := np.asarray(data)).dtype):
        return Chunked(_foreign.of_array(array))
    positions = _foreign.scratch().call("arange", array.size)
    return Chunked(positions.reshape(array.shape), array.flatten())


@functools.lru_cache
def _is_known(kind: type) -> bool:
    """Any other array, such as one with units, has to wrap ours."""
    is_array = hasattr(kind, "__array_ufunc__") and not kind.__module__.startswith("dask.")
    return not is_array or issubclass(kind, Chunked | Tensor | np.ndarray | np.generic)


def _leaves(values: Iterable[Any]) -> list[Any]:
    found = []
    for item in values.values() if isinstance(values, dict) else values:
        if type(item) in PLAIN:
            continue
        if isinstance(item, (list, tuple, dict)):
            found += _leaves(item)
        elif hasattr(item, "shape") and not isinstance(item, (type, np.dtype)):
            found.append(item)
    return found


def _replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    if (kind := type(value)) is Chunked or isinstance(value, Tensor):
        return replace(value)
    if kind is tuple or kind is list:
        return kind([x if type(x) in PLAIN else _replaced(x, replace) for x in value])
    if isinstance(value, dict):
        return {k: x if type(x) in PLAIN else _replaced(x, replace) for k, x in value.items()}
    return replace(value) if _sources.is_dask(value) else value


def _has_others(value: Any) -> bool:
    return not all(is_number(array.dtype) for array in _leaves(value))


def _loaded(value: Any) -> Any:
    tensors = [x.tensor for x in _leaves([value]) if isinstance(x, Chunked)]
    _loading.check_fit("an operation with text, dates or objects", tensors)
    return _replaced(value, np.asarray)


def _tensors_for(value: Any) -> Any:
    """With each lazy array in it as a tensor, all of one store."""
    tensors: list[Tensor] = []

    def unwrap(array: Any) -> Tensor:
        is_bare = isinstance(array, Tensor) and not any(array.dims)
        tensors.append(array if is_bare else of(array).tensor)
        return tensors[-1]

    value = _replaced(value, unwrap)
    if len({tensor._owner for tensor in tensors}) < 2:
        return value
    home = _foreign.home_of(tensors)
    return _replaced(value, lambda tensor: _foreign.moved(tensor, home))


def operands_of(arrays: tuple[Any, ...]) -> list[Any]:
    """For a function of blocks: tensors of the lazy numbers, and all else in memory."""
    return list(_replaced(arrays, lambda x: of(x).tensor if is_number(x.dtype) else np.asarray(x)))


def _wrapped(result: Any) -> Any:
    return _replaced(result, Chunked)


def _cell_by_cell(ufunc: np.ufunc, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not options:
        try:
            return call(ufunc.__name__, *inputs)
        except NoFunctionError:
            pass
    signature = ",".join(["()"] * ufunc.nin) + "->" + ",".join(["()"] * ufunc.nout)
    results = _blockwise.apply(functools.partial(ufunc, **options), signature, inputs)
    return tuple(results) if ufunc.nout > 1 else results[0]


def _in_one_table(arrays: list[Chunked]) -> tuple[list[Tensor], Array | None]:
    if all(array.table is None for array in arrays):
        return [array.tensor for array in arrays], None
    arrays = [of(x.loaded().astype(object)) if x.table is None else x for x in arrays]
    tables = [x.table for x in arrays if x.table is not None]
    starts = itertools.accumulate(map(len, tables), initial=0)
    return [x.tensor + start for x, start in zip(arrays, starts)], np.concatenate(tables)


_MOVE_CELLS = {np.broadcast_to, np.expand_dims, np.reshape, np.squeeze, np.transpose}


def _on_others(func: Any, args: Any, kwargs: Any) -> Any:
    """Cells that are no numbers are moved lazily. NumPy does all else with them."""
    if func in _MOVE_CELLS:
        return Chunked(func(args[0].tensor, *args[1:], **kwargs), args[0].table)
    if func is np.where and len(args) == 3 and is_number(np.result_type(args[0])):
        choices, table = _in_one_table([of(x) for x in args[1:]])
        return Chunked(call("where", *_tensors_for((args[0], *choices))), table)
    return func(*_loaded(args), **_loaded(kwargs))


def _applied(func: Any, args: Any, kwargs: Any) -> Any:
    if _has_others((args, kwargs)):
        return _on_others(func, args, kwargs)
    args, kwargs = _tensors_for((args, kwargs))
    return _wrapped(func(*args, **kwargs))


def full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None, **_: Any) -> Chunked:
    broadcast: Any = np.broadcast_to(of(np.array(fill_value, dtype)), shape)
    return of(broadcast)


def _full_like(x: Chunked, fill_value: Any, dtype: Any = None, shape: Any = None, **_: Any) -> Any:
    shape, dtype = x.shape if shape is None else shape, dtype or x.dtype
    if np.ndim(fill_value) or not is_number(np.dtype(dtype)):
        return full(shape, fill_value, dtype)
    return Chunked(x.tensor._owner.call("full", shape, np.array(fill_value, dtype)))  # type: ignore[attr-defined]


def _cross(a: Any, b: Any, axis: int = -1) -> Any:
    lanes = _tensors_for([np.moveaxis(x, axis, -1) for x in (a, b)])
    signature = "(i),(j)->(k)" if 3 in (a.shape[axis], b.shape[axis]) else "(i),(j)->()"
    result: Any = Chunked(_blockwise.apply(np.cross, signature, lanes, sizes={"k": 3})[0])
    return np.moveaxis(result, -1, axis) if "k" in signature else result


def _moveaxis(x: Chunked, source: Any, destination: Any) -> Chunked:
    axes = np.empty(range(x.ndim))  # each is as long as its number
    return x.transpose(np.moveaxis(axes, source, destination).shape)


def _pad(x: Chunked, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    """What the engine lacks is done to blocks of lanes, one axis after the other as in NumPy."""

    def pairs(value: Any) -> Array:
        return np.broadcast_to(value, (x.ndim, 2))

    if np.array_equal(options.get("stat_length", ()), [(n, n) for n in x.shape]):
        del options["stat_length"]  # xarray spells out that a statistic is of the whole axis
    is_plain = mode not in ("linear_ramp", "median") and options.keys() <= {"constant_values"}
    if is_plain or x.table is not None:
        return _applied(np.pad, (x, pad_width, mode), options)
    for axis, width in enumerate(pairs(pad_width)):
        if width.any():
            own = {k: v if isinstance(v, str) else pairs(v)[axis] for k, v in options.items()}
            pad = functools.partial(_pad_lanes, width, mode, own)
            x = x.map_lanes(pad, axis, x.dtype, x.shape[axis] + int(width.sum()))
    return x


def _pad_lanes(width: Array, mode: Any, options: dict[str, Any], lanes: Array) -> Any:
    return np.pad(lanes, [(0, 0)] * (lanes.ndim - 1) + [width], mode, **options)


def _ravel_multi_index(codes: Any, dims: Shape, mode: str = "raise") -> Any:
    """As xarray combines sets of labels."""
    if mode != "wrap":
        return np.ravel_multi_index(_loaded(codes), dims, mode)  # type: ignore[call-overload]
    return sum(own % n * math.prod(dims[i + 1 :]) for i, (own, n) in enumerate(zip(codes, dims)))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.result_type: lambda *items: np.result_type(*_replaced(items, lambda x: x.dtype)),
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.astype: Chunked.astype,
    np.copy: Chunked.copy,
    np.full_like: _full_like,
    np.zeros_like: lambda x, *args, **kwargs: _full_like(x, 0, *args, **kwargs),
    np.empty_like: lambda x, *args, **kwargs: _full_like(x, 0, *args, **kwargs),
    np.ones_like: lambda x, *args, **kwargs: _full_like(x, 1, *args, **kwargs),
    np.cross: _cross,
    np.moveaxis: _moveaxis,
    np.pad: _pad,
    np.ravel_multi_index: _ravel_multi_index,
}


class _Namespace:
    """NumPy's functions, which come back to `Chunked` by its protocols."""

    __name__ = "tensordb.xarray"
    full = staticmethod(full)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(np, name))
        return found

    @staticmethod
    def asarray(data: Any, dtype: DTypeLike | None = None) -> Any:
        is_lazy = isinstance(data, Chunked)
        return data.astype(dtype or data.dtype) if is_lazy else np.asarray(data, dtype)

    @staticmethod
    def astype(data: Any, dtype: DTypeLike, **options: Any) -> Any:
        return data.astype(dtype, **options)


NAMESPACE = _Namespace()
