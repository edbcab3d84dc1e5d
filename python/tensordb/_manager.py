"""xarray's chunk manager "tensordb"."""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from xarray.coding import variables as coders
from xarray.core import indexing
from xarray.namedarray.parallelcompat import ChunkManagerEntrypoint

from . import _blocks, _blockwise, _chunked, _core, _foreign, _opening, _several, _sources
from ._arrays import Array, Box, Shape
from ._blockwise import is_number
from ._chunked import Chunked
from ._errors import DTypeError
from ._functions import call
from ._ours import Whole
from ._store import Store
from ._tensor import Tensor
from ._values import Value

_PLAIN_WRAPPERS = (
    indexing.ImplicitToExplicitIndexingAdapter,
    indexing.CopyOnWriteArray,
    indexing.MemoryCachedArray,
    indexing.NumpyIndexingAdapter,
)
# xarray gives this function the lazy array itself only if Dask is installed.
_QUANTILE = "Variable.quantile.<locals>._wrapper"
_WRAPPED: Any = (np.ndarray, indexing.ExplicitlyIndexed, _opening.LazyArray)


def _masked(x: Any, encoded_fill_values: Any, decoded_fill_value: Any, dtype: Any) -> Any:
    x = masked = x.astype(dtype)
    for fill in encoded_fill_values:
        masked = np.where(x == fill, np.array(decoded_fill_value, dtype), masked)
    return masked


def _lifted(data: Any, store: Store | None) -> Any:
    """What xarray's lazy wrappers would make of a tensor, as an expression; or else None."""
    if isinstance(data, _opening.LazyArray):
        # xarray decodes dates itself, and takes those that it has not for plain numbers.
        tensor = call("with_attrs", data.version.tensor(data.name), 0)
        return Chunked(_foreign.moved(tensor, store) if store else tensor)
    if isinstance(data, np.ndarray):
        return _chunked.of(data)
    inner: Any = getattr(data, "array", None)
    if (
        not isinstance(inner, _WRAPPED)
        or not is_number(inner.dtype)
        or (x := _lifted(inner, store)) is None
    ):
        return None
    if isinstance(data, _PLAIN_WRAPPERS):
        return x
    if isinstance(data, indexing.LazilyIndexedArray | indexing.LazilyVectorizedIndexedArray):
        return indexing.apply_indexer(x, data.key)
    step = getattr(data, "func", None)
    if isinstance(step, functools.partial) and step.func is coders._apply_mask:
        return _masked(x, **step.keywords)
    if isinstance(step, functools.partial) and step.func is coders._scale_offset_decoding:
        return step(x)
    return None


def _in_one_store(arrays: Sequence[Chunked]) -> list[Tensor]:
    """Those that one store can compute are built there, so that they share passes."""
    tensors = [array.tensor for array in arrays]
    home = _foreign.home_of(tensors)
    return [_foreign.moved(x, home) if _foreign.is_at_home(x, home) else x for x in tensors]


def _is_worth_keeping(tensor: Tensor) -> bool:
    """Whether it is small, or far smaller than a tensor that it reads."""
    if tensor.nbytes <= _foreign.block_bytes():
        return True
    txn, node = tensor._open()
    names = [name for name, _ in _core.operands(node) if _core.exists(txn, name)]
    return any(4 * tensor.size <= math.prod(_core.form(_core.ref(txn, x))[0]) for x in names)


def computed_together(arrays: Sequence[Chunked]) -> list[Chunked]:
    """For arrays that are to be written one by one: those that are reductions share passes now.

    Their results lie in memory or a temporary file, and can only be read.
    """
    by_txn: dict[_core.Txn, dict[int, _core.Node]] = {}
    tensors, results = _in_one_store(arrays), list(arrays)
    for place, tensor in enumerate(tensors):
        if len(tensors) > 1 and _is_worth_keeping(tensor):
            txn, node = tensor._open()
            by_txn.setdefault(txn, {})[place] = node
    for txn, nodes in by_txn.items():
        for place, node in zip(nodes, _core.persist_many(txn, tuple(nodes.values()))):
            results[place] = Chunked(
                Tensor(tensors[place]._owner, None, Value(node)), arrays[place].table
            )
    return results


def _is_lazy(data: Any) -> bool:
    return isinstance(data, Chunked | Tensor) or _sources.is_dask(data)


def _within(region: Box | None, box: Box) -> Box:
    """`box` counts from the start of `region`."""
    cuts = []
    for outer, cut in zip(region or (slice(None),) * len(box), box):
        start, step = outer.start or 0, outer.step or 1
        cuts.append(slice(start + cut.start * step, start + (cut.stop - 1) * step + 1, outer.step))
    return tuple(cuts)


def _chunks_of(target: Any) -> Shape | None:
    array = target.get_array() if hasattr(target, "get_array") else target  # NetCDF's is wrapped
    return getattr(array, "shards", None) or _blocks.chunks_of(array)


def _blocks_for(x: Tensor, chunks: Shape | None) -> Iterator[tuple[Box, Array]]:
    """Each holds whole `chunks`, since a chunk is read and written again for each part of it.

    If the engine's own blocks do not, the values wait in memory or a temporary file.
    """
    for box, values in x.blocks():
        ends = zip(box, x.shape, chunks or ())
        if not any(cut.start for cut in box) and any(c.stop < n and c.stop % k for c, n, k in ends):
            break
        yield box, values
    else:
        return
    kept, cells = x.persist(), _foreign.block_bytes() // x.itemsize
    for box in _blocks.boxes(x.shape, _blocks.block_shape(x.shape, cells, chunks, None)):
        yield box, np.asarray(kept[box])


def _write(sources: list[Chunked], targets: list[Any], regions: list[Any], lock: Any) -> None:
    for source, target, region in zip(computed_together(sources), targets, regions):
        for box, values in _blocks_for(source.tensor, _chunks_of(target)):
            with lock:
                target[_within(region, box) or ...] = source.decoded(values)


def _reduced(func: Callable[..., Array], lanes: Array) -> Array:
    return func(lanes, axis=lanes.ndim - 1, keepdims=True)


def _with_constants(func: Callable[..., Any], args: Any, kwargs: Any, *blocks: Array) -> Any:
    """`args` has None where a block goes, and a tuple around anything else."""
    rest = iter(blocks)
    return func(*[arg[0] if arg else next(rest) for arg in args], **kwargs)


class ChunkManager(ChunkManagerEntrypoint[Any]):
    """Has the engine compute xarray's arrays. Any `chunks` that are asked for are ignored."""

    def __init__(self) -> None:
        self.array_cls = Chunked

    @property
    def array_api(self) -> Any:
        return _chunked.NAMESPACE

    def is_chunked_array(self, data: Any) -> bool:
        return isinstance(data, Chunked | Tensor)

    def chunks(self, data: Any) -> Any:
        return self.normalize_chunks(None, data.shape)

    def normalize_chunks(self, chunks: Any, shape: Any = None, *_: Any, **__: Any) -> Any:
        return Whole((n,) for n in shape)

    def get_auto_chunk_size(self) -> int:
        return _blocks.BLOCK_BYTES

    def rechunk(self, data: Any, chunks: Any, **_: Any) -> Any:
        return _chunked.of(data)

    def unify_chunks(self, *args: Any, **_: Any) -> Any:
        pairs = zip(args[::2], args[1::2])
        return {dim: (n,) for x, dims in pairs for dim, n in zip(dims, x.shape)}, list(args[::2])

    def from_array(self, data: Any, chunks: Any, store: Store | None = None, **_: Any) -> Any:
        """Text and times in a file stay as xarray reads them."""
        if not isinstance(data, indexing.ImplicitToExplicitIndexingAdapter):
            return _chunked.of(data) if isinstance(data.dtype, np.dtype) else data
        if not is_number(data.dtype):
            return data.array
        lifted = _lifted(data, store)
        return Chunked(_foreign.of_sliceable(data)) if lifted is None else lifted

    def compute(self, *data: Any, **_: Any) -> tuple[Any, ...]:
        places = [place for place, x in enumerate(data) if _is_lazy(x)]
        arrays = [_chunked.of(data[place]) for place in places]
        values = _several.compute(*_in_one_store(arrays))
        computed = {place: x.decoded(own) for place, x, own in zip(places, arrays, values)}
        return tuple(computed.get(place, x) for place, x in enumerate(data))

    def persist(self, *data: Any, **_: Any) -> tuple[Any, ...]:
        arrays = computed_together([_chunked.of(x) for x in data])
        return tuple(Chunked(x.tensor.persist(), x.table) for x in arrays)

    def store(self, sources: Any, targets: Any, **options: Any) -> Any:
        lock, regions = options.get("lock"), options.get("regions")
        if not isinstance(sources, list | tuple):
            sources, targets, regions = [sources], [targets], [regions]
        write = functools.partial(
            _write,
            [_chunked.of(source) for source in sources],
            targets,
            regions or [None] * len(sources),
            lock if hasattr(lock, "__enter__") else contextlib.nullcontext(),
        )
        is_now = options.get("compute", True)
        return write() if is_now else importlib.import_module("dask").delayed(write)()

    def apply_gufunc(
        self,
        func: Callable[..., Any],
        signature: str,
        *args: Any,
        axes: Any = None,
        keepdims: bool = False,
        output_dtypes: Any = None,
        vectorize: bool | None = None,
        output_sizes: Any = None,
        allow_rechunk: bool = True,
        meta: Any = None,
        **kwargs: Any,
    ) -> Any:
        if axes is not None or keepdims:
            raise DTypeError("tensordb takes core dimensions last, and so no axes or keepdims")
        if output_dtypes is not None and not isinstance(output_dtypes, list | tuple):
            output_dtypes = [output_dtypes]
        func = functools.partial(func, **kwargs)
        if getattr(func.func, "__qualname__", None) == _QUANTILE:
            return func(*args)
        if vectorize:
            func = np.vectorize(func, signature=signature, otypes=output_dtypes)
        results = _blockwise.apply(
            func, signature, _chunked.operands_of(args), output_dtypes, output_sizes
        )
        return tuple(map(Chunked, results)) if len(results) > 1 else Chunked(results[0])

    def map_blocks(
        self,
        func: Callable[..., Any],
        *args: Any,
        dtype: Any = None,
        chunks: Any = None,
        drop_axis: Any = None,
        new_axis: Any = None,
        **kwargs: Any,
    ) -> Any:
        """xarray changes axes only for text, which is in memory as times are."""
        arrays = [_chunked.of(arg) for arg in args if self.is_chunked_array(arg)]
        others = [None if self.is_chunked_array(arg) else (arg,) for arg in args]
        func = functools.partial(_with_constants, func, others, kwargs)
        kinds = [np.dtype(dtype), *[array.dtype for array in arrays]]
        if not all(map(is_number, kinds)) or (chunks, drop_axis, new_axis) != (None,) * 3:
            return func(*[array.loaded() for array in arrays])
        signature = ",".join(["()"] * len(arrays)) + "->()"
        return self.apply_gufunc(func, signature, *arrays, output_dtypes=dtype)

    def reduction(
        self,
        arr: Any,
        func: Callable[..., Any],
        combine_func: Any = None,
        aggregate_func: Any = None,
        axis: Any = None,
        dtype: Any = None,
        keepdims: bool = False,
    ) -> Any:
        """A block has whole lanes, so there is nothing to combine."""
        if (x := _chunked.of(arr)).table is not None:
            return func(x.loaded(), axis=axis, keepdims=keepdims)
        results: Any = x.map_lanes(functools.partial(_reduced, func), axis, dtype or x.dtype, 1)
        return results if keepdims else results.squeeze(axis)

    def shuffle(self, x: Any, indexer: list[list[int]], axis: int, chunks: Any) -> Any:
        return _chunked.of(x)[(slice(None),) * axis + (np.concatenate(indexer),)]
