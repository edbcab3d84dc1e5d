"""AnnData's objects, to and from the elements of its specification for files.

How those become tensors is the library's business, and the same as for an .h5ad file.
"""

from __future__ import annotations

import collections
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from . import _arrays, _core, _entries, _sources, _sparse
from ._errors import DTypeError
from ._lazy import Lazy


class Element(NamedTuple):
    path: str
    encoding: str
    value: Any = None
    index_name: str | None = None
    columns: tuple[str, ...] = ()
    ordered: bool = False


def _check_keys(path: str, keys: Iterable[Any]) -> tuple[str, ...]:
    for key in (keys := tuple(keys)):
        if not isinstance(key, str) or not key:
            raise DTypeError(f"'{path}' has the key {key!r}, which is no name")
    return keys


def _of_frame(path: str, frame: pd.DataFrame) -> Iterator[Element]:
    columns, name = _check_keys(path, frame.columns), frame.index.name
    is_column = name in columns and frame.index.equals(pd.Index(frame[name]))
    if not isinstance(name, str) or not name or (name in columns and not is_column):
        name = "_index"
    yield Element(path, "dataframe", None, name, columns)
    for key, column in [*frame.items(), *[(name, frame.index)] * (not is_column)]:
        yield from describe(f"{path}/{key}", column)


def _of_column(path: str, column: Any) -> Iterator[Element]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        yield Element(path, "categorical", ordered=bool(dtype.ordered))
        yield Element(f"{path}/codes", "array", column.codes)
        yield Element(f"{path}/categories", "array", np.asarray(column.categories))
    elif getattr(dtype, "na_value", None) is not pd.NA:
        yield Element(path, "array", np.asarray(column))
    elif dtype.kind == "f":
        yield Element(path, "array", column.to_numpy(dtype.numpy_dtype, na_value=np.nan))
    elif dtype.kind in "biu":
        yield Element(path, "nullable-boolean" if dtype.kind == "b" else "nullable-integer")
        yield Element(f"{path}/values", "array", column.to_numpy(dtype.numpy_dtype, na_value=False))
        yield Element(f"{path}/mask", "array", column.isna())
    else:
        yield Element(path, "nullable-string-array")
        yield Element(f"{path}/values", "array", column.to_numpy(object, na_value=""))
        yield Element(f"{path}/mask", "array", column.isna())


def _of_compressed(path: str, matrix: Any) -> Iterator[Element]:
    """Its arrays are read where they lie, which for a backed one is in its file."""
    yield Element(path, f"{matrix.format}_matrix")
    yield Element(f"{path}/shape", "array", np.array(matrix.shape))
    for part in "data", "indices", "indptr":
        array = getattr(matrix, part) if scipy.sparse.issparse(matrix) else matrix.group[part]
        yield Element(f"{path}/{part}", "array", array)


def _entries_of_blocks(array: Any) -> Iterator[list[_arrays.Array]]:
    starts = [np.cumsum((0, *lengths)) for lengths in array.chunks]
    for place in np.ndindex(*array.numblocks):
        ((*coordinates, values),) = _sparse.entries_of(array.blocks[place].compute(), False).batches
        yield [*(at + own[i] for at, own, i in zip(coordinates, starts, place)), values]


def describe(path: str, value: Any) -> Iterator[Element]:
    """The elements of anything that AnnData holds. Their values are not yet read."""
    if value is None:
        yield Element(path, "null")
    elif isinstance(value, pd.DataFrame):
        yield from _of_frame(path, value)
    elif isinstance(value, pd.Series | pd.Index):
        yield from _of_column(path, value.array)
    elif isinstance(value, pd.api.extensions.ExtensionArray):
        yield from _of_column(path, value)
    elif isinstance(value, Lazy):
        yield Element(path, "array", value)
    elif _sparse.is_sparse(value) and getattr(value, "format", None) in ("csr", "csc"):
        yield from _of_compressed(path, value)
    elif hasattr(value, "to_memory"):
        yield from describe(path, value.to_memory())
    elif isinstance(value, Mapping) and not _sparse.is_sparse(value):
        yield Element(path, "dict")
        for key in _check_keys(path, value):
            yield from describe(f"{path}/{key}", value[key])
    elif _sources.is_dask(value) and _sparse.is_sparse(value._meta):
        shape, code = _arrays.lengths(value.shape), _arrays.code_of(value.dtype)
        yield Element(path, "array", _entries.Entries(shape, code, 0, _entries_of_blocks(value)))
    elif fields := getattr(getattr(value, "dtype", None), "names", None):
        yield Element(path, "rec-array", columns=fields)
        yield from (Element(f"{path}/{field}", "array", value[field]) for field in fields)
    elif isinstance(value, getattr(sys.modules.get("awkward"), "Array", ())):
        raise DTypeError(f"'{path}' holds lists of varying length, so it cannot be stored")
    else:
        yield Element(path, "array", value)


class Tree:
    """The objects of elements whose values are nodes. Each is read when it is asked for."""

    def __init__(self, elements: Iterable[tuple[Any, ...]]) -> None:
        self._elements = {element[0]: Element(*element) for element in elements}
        self._keys = collections.defaultdict(list)
        for path in self._elements:
            parent, _, key = path.rpartition("/")
            self._keys[parent].append(key)

    def __contains__(self, path: str) -> bool:
        return path in self._elements

    def __getitem__(self, path: str) -> Any:
        element = self._elements[path]

        def part(key: str | None) -> Any:
            return self[f"{path}/{key}"]

        if element.value is not None:
            return _array_of(element)
        if element.encoding in ("dict", "raw"):
            return {key: part(key) for key in self._keys[path]}
        return _composed(element, part)


def _array_of(element: Element) -> Any:
    node, encoding = element.value, element.encoding
    shape, code, _ = _core.form(node)
    if encoding == "null":
        return None
    if encoding.endswith("_matrix") and not _entries.fill_of(node, code):
        matrix = scipy.sparse.csr_matrix(_sparse.to_scipy(node, shape, code, "csr"))
        return matrix.asformat(encoding.removesuffix("_matrix"))
    array = _arrays.read(node)
    return (array.astype(object) if code == _arrays.STR else array)[()]


def _typed(column: Any) -> Any:
    """pandas tells text by its values, which an empty column lacks."""
    is_empty_text = not len(column) and column.dtype == object
    return pd.Series(dtype=str).values if is_empty_text else column


def _composed(element: Element, part: Callable[[str | None], Any]) -> Any:
    encoding, name = element.encoding, element.index_name
    if encoding == "categorical":
        return pd.Categorical.from_codes(part("codes"), part("categories"), element.ordered)
    if encoding in ("nan-string-array", "nullable-string-array"):
        text = pd.StringDtype(na_value=np.nan) if encoding.startswith("nan") else "string"
        return pd.array(np.where(part("mask"), None, part("values")), text)
    if encoding.startswith("nullable"):
        kind = pd.arrays.BooleanArray if encoding.endswith("boolean") else pd.arrays.IntegerArray
        return kind(part("values"), part("mask"))
    columns = {column: part(column) for column in element.columns}
    if encoding == "rec-array":
        dtype = [(column, values.dtype) for column, values in columns.items()]
        return np.asarray(np.rec.fromarrays(list(columns.values()), dtype), dtype)
    index = pd.Index(_typed(part(name)), name=None if name == "_index" else name)
    columns = {column: _typed(values) for column, values in columns.items()}
    return pd.DataFrame(columns, index, pd.Index(element.columns, object))
