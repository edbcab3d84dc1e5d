"""The array API standard's `linalg`. What we lack is NumPy's, within the memory budget."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._api_creation import call, from_numpy, in_numpy
from ._api_functions import matmul, matrix_transpose, tensordot, vecdot  # noqa: F401


def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    return call("diagonal", x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return call("sum", diagonal(x, offset=offset), -1, dtype)


def outer(x1: Any, x2: Any, /) -> Any:
    return call("outer", x1, x2)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Any:
    return call("vector_norm", x, axis, keepdims, ord)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    if ord in (2, -2, "nuc"):
        return in_numpy(np.linalg.matrix_norm, x, keepdims=keepdims, ord=ord)
    return call("norm", x, ord, (-2, -1), keepdims)


def eigvals(x: Any, /) -> Any:
    return _complex(in_numpy(np.linalg.eigvals, x))


def eig(x: Any, /) -> Any:
    result = in_numpy(np.linalg.eig, x)
    return type(result)(*map(_complex, result))


def _complex(x: Any) -> Any:
    """NumPy gives real numbers where it can."""
    return call("astype", x, np.promote_types(x.dtype, np.complex64))


cholesky = from_numpy(np.linalg.cholesky)
cross = from_numpy(np.linalg.cross)
det = from_numpy(np.linalg.det)
eigh = from_numpy(np.linalg.eigh)
eigvalsh = from_numpy(np.linalg.eigvalsh)
inv = from_numpy(np.linalg.inv)
matrix_power = from_numpy(np.linalg.matrix_power)
matrix_rank = from_numpy(np.linalg.matrix_rank)
pinv = from_numpy(np.linalg.pinv)
qr = from_numpy(np.linalg.qr)
slogdet = from_numpy(np.linalg.slogdet)
solve = from_numpy(np.linalg.solve)
svd = from_numpy(np.linalg.svd)
svdvals = from_numpy(np.linalg.svdvals)
