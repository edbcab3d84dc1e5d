"""Sparse arrays of SciPy and pydata/sparse, in both directions, and AnnData's backed ones."""

import functools
import sys
from collections.abc import Iterator
from copy import copy as shallow_copy
from types import FrameType
from typing import Any

import numpy as np

from . import _arrays, _core, _entries
from ._arrays import Array, Shape
from ._entries import Entries
from ._lazy import Lazy


def _is_scipy(value: object) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def is_scipy_product() -> bool:
    """For `__array__`: whether `scipy_matrix @ tensor` is asking. SciPy has no protocol for leaving
    a product to its other operand. It does so only for one that converts to a single object."""
    frame: FrameType | None = sys._getframe(1).f_back
    while frame and frame.f_globals.get("__name__", "").startswith("scipy.sparse."):
        if frame.f_code.co_name != "_matmul_dispatch":
            return frame.f_code.co_name == "__matmul__"
        frame = frame.f_back
    return False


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


@functools.lru_cache
def _empty_coo(shape: Shape, code: int) -> Any:
    from scipy.sparse import coo_array

    is_too_narrow = _arrays.name_of(code) in ("float16", "bfloat16")
    return coo_array(shape, dtype=np.float32 if is_too_narrow else _arrays.dtype_of(code))


def to_scipy(node: _core.Node, shape: Shape, code: int) -> Any:
    """The entries of a node whose fill is 0."""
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
