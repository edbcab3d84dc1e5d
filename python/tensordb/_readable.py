"""A tensor's values, as other libraries' arrays and as Python's own."""

from __future__ import annotations

import importlib
import math
import operator
import types
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _callers, _core, _entries, _sparse
from ._arrays import Array
from ._errors import DTypeError, InvalidError, ShapeError
from ._facts import Facts


class Readable(Facts):
    __slots__ = ()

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
        if _callers.is_scipy_product():
            return np.empty((), object)
        cell = self._content
        array = _arrays.of_cell(cell) if isinstance(cell, tuple) else _arrays.read(self._node())
        return array if dtype is None else array.astype(dtype, copy=False)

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

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise DTypeError("only a tensor that is a single integer can be used as one")
        return operator.index(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __str__(self) -> str:
        return "".join(_core.show(self._node()))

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

    def to_device(self, device: object, /, *, stream: object = None) -> Self:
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
