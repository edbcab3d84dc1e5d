"""Sparse arrays of SciPy and pydata/sparse, in both directions, and AnnData's backed ones."""

import functools
import sys
from collections.abc import Iterator
from copy import copy as shallow_copy
from typing import Any

import numpy as np

from . import _arrays, _core, _entries
from ._arrays import Array, Shape
from ._entries import Entries
from ._errors import InvalidError, ShapeError
from ._lazy import Lazy

_FORMATS = ("coo", "csr", "csc", "bsr", "dia", "dok", "lil")


def _is_scipy(value: object) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def _is_backed(value: object) -> bool:
    """Whether it is a sparse matrix that AnnData has left in its file."""
    return (
        type(value).__module__.startswith("anndata.")
        and getattr(value, "format", None) in ("csr", "csc")
        and hasattr(value, "group")
    )


def _backed_batches(matrix: Any) -> Iterator[list[Array]]:
    group = matrix.group
    starts = np.asarray(group["indptr"][...], np.int64)
    for first in range(0, starts[-1], _entries.BATCH):
        part = slice(first, min(first + _entries.BATCH, starts[-1]))
        lengths: Array = np.diff(np.clip(starts, part.start, part.stop))
        axes = [np.repeat(np.arange(len(lengths)), lengths), group["indices"][part]]
        yield [*(axes if matrix.format == "csr" else axes[::-1]), group["data"][part]]


def is_sparse(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return False
    if isinstance(value, Lazy):
        return value._form()[2]
    pydata = getattr(sys.modules.get("sparse"), "SparseArray", ())
    return _is_scipy(value) or isinstance(value, pydata) or _is_backed(value)


def _scipy_dtype(code: int) -> np.dtype[Any]:
    is_too_narrow = _arrays.name_of(code) in ("float16", "bfloat16")
    return np.dtype(np.float32) if is_too_narrow else _arrays.dtype_of(code)


@functools.lru_cache
def _empty_coo(shape: Shape, code: int) -> Any:
    from scipy.sparse import coo_array

    return coo_array(shape, dtype=_scipy_dtype(code))


def compressed_rows(
    shape: Shape, code: int, values: Any, columns: Any, pointers: Any, index_code: int
) -> Any:
    """A `csr_array` on the buffers of its three arrays."""
    from scipy.sparse import csr_array

    data = np.frombuffer(values, _arrays.dtype_of(code)).astype(_scipy_dtype(code), copy=False)
    indices = [np.frombuffer(part, _arrays.dtype_of(index_code)) for part in (columns, pointers)]
    result = csr_array((data, *indices), shape)
    result.has_canonical_format = True
    return result


def _to_csr(node: _core.Node, shape: Shape, code: int) -> Any:
    most = np.iinfo(np.int32).max
    cursor, values, columns = _core.entries(node), bytearray(), bytearray()
    pointers, wide = np.zeros(shape[0] + 1, np.int64), max(shape) > most
    while _core.next_row_entries(cursor, values, columns, wide, pointers[1:]):
        pass
    np.cumsum(pointers, out=pointers)
    dtype = np.int64 if wide or pointers[-1] > most else np.int32
    indices = np.frombuffer(columns, np.int64 if wide else np.int32).astype(dtype, copy=False)
    pointers = pointers.astype(dtype, copy=False)
    return compressed_rows(shape, code, values, indices, pointers, _arrays.code_of(dtype))


def to_scipy(node: _core.Node, shape: Shape, code: int, format: str = "coo") -> Any:
    """The entries of a node whose fill is 0."""
    if format != "coo":
        if format not in _FORMATS:
            raise InvalidError(f"format is one of {_FORMATS}, not {format!r}")
        if format == "csr" and len(shape) == 2:
            return _to_csr(node, shape, code)
        if len(shape) != 2 and not (len(shape) == 1 and format in ("csr", "dok")):
            raise ShapeError(f"SciPy's format {format} cannot have the shape {shape}")
        return to_scipy(node, shape, code).asformat(format)
    *coordinates, values = _entries.all_of(node, len(shape), code)
    # The constructor scans entries several times, and even without any takes longer than a row.
    result = shallow_copy(_empty_coo(shape, code))
    index_dtype = result.coords[0].dtype
    result.coords = tuple([column.astype(index_dtype, copy=False) for column in coordinates])
    result.data = values.astype(result.data.dtype, copy=False)
    result.has_canonical_format = True
    return result


def to_pydata(node: _core.Node) -> Any:
    from sparse import COO

    shape, code, _ = _core.form(node)
    fill = _entries.fill_of(node, code)
    *coordinates, values = _entries.all_of(node, len(shape), code)
    stacked = np.array(coordinates, np.intp).reshape(len(shape), len(values))
    return COO(stacked, values, shape, has_duplicates=False, sorted=True, fill_value=fill)


def entries_of(value: Any, copy: bool) -> Entries:
    """Without `copy`, the result can be loaded only once."""
    if isinstance(value, Lazy):
        return (_entries.copy_of if copy else _entries.stream_of)(value._node())
    if _is_backed(value):
        batches = list(_backed_batches(value)) if copy else _backed_batches(value)
        return Entries(_arrays.lengths(value.shape), _arrays.code_of(value.dtype), 0, batches)
    coo = value.tocoo() if _is_scipy(value) else value.asformat("coo")
    columns = [column.copy() if copy else column for column in (*coo.coords, coo.data)]
    fill = getattr(coo, "fill_value", 0)
    return Entries(_arrays.lengths(coo.shape), _arrays.code_of(coo.dtype), fill, [columns])
