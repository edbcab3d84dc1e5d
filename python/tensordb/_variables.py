"""xarray's variables as the library takes them: times become numbers, and nothing else changes."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.coding.times import format_cftime_datetime

from . import _blocks, _sources, _sparse, _text
from ._arrays import Array, Box
from ._errors import DTypeError

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_EPOCH = " since 1970-01-01"
_REFORM = np.datetime64("1582-10-15")


class _MultiIndexError(DTypeError, NotImplementedError):
    """xarray's own writers raise the second."""


@dataclasses.dataclass
class Described:
    """A value that the library can take, whole or in blocks."""

    value: Any
    attrs: dict[Any, Any]
    time_units: str | None = None
    packing: tuple[float, float] = (0.0, 0.0)


class _Mapped:
    """Something sliceable whose slices are converted as they are read."""

    def __init__(self, variable: xr.Variable, convert: Callable[[Array], Array]) -> None:
        self._variable, self._convert = variable, convert
        self.shape, self.dtype = variable.shape, np.dtype(np.int64)
        self.chunks = _blocks.chunks_of(variable)

    def __getitem__(self, box: Box) -> Array:
        return self._convert(self._variable[box].values)


def _is_at_hand(variable: xr.Variable, is_label: bool) -> bool:
    """The library chooses units and lines up labels only from values that it has whole."""
    is_small = math.prod(variable.shape) * 8 <= _blocks.BLOCK_BYTES // 4
    is_plain = variable.dtype.kind not in "MmO" and variable.ndim > 1
    return is_label or variable._in_memory or (is_small and not is_plain)


def _without_pandas(variable: xr.Variable) -> xr.Variable:
    """Of pandas' own dtypes, only categories of text are kept."""
    if isinstance(variable.dtype, np.dtype) or _text.is_pandas_categorical(variable):
        return variable
    array = variable.to_index().array if variable.ndim == 1 else variable.data
    if isinstance(variable.dtype, pd.DatetimeTZDtype):
        values = np.asarray(array.tz_convert(None))
    elif pd.api.types.is_numeric_dtype(variable.dtype):
        gaps = array.isna().any()
        values = array.to_numpy(float, na_value=np.nan) if gaps else array.to_numpy()
    else:
        values = np.asarray(array)
    return xr.Variable(variable.dims, values, variable.attrs, variable.encoding)


def _sample(variable: xr.Variable) -> Any:
    """The first object that is not missing, among the first few of a lazy variable."""
    if not variable._in_memory:
        variable = variable[
            tuple(slice(0, int(10_000 ** (1 / variable.ndim))) for _ in variable.dims)
        ]
    return next((item for item in variable.values.flat if pd.isna(item) is not True), "")


def _in_utc(variable: xr.Variable) -> xr.Variable:
    dates = pd.to_datetime(variable.values.ravel(), utc=True).tz_convert(None)
    values = np.asarray(dates).reshape(variable.shape)
    return xr.Variable(variable.dims, values, variable.attrs, variable.encoding)


def normalise(name: str, variable: xr.Variable, is_label: bool) -> xr.Variable:
    """With one of NumPy's dtypes, or a categorical's. Objects are text or the dates of cftime."""
    variable = _without_pandas(variable)
    if _text.is_pandas_categorical(variable):
        return variable
    if _is_at_hand(variable, is_label) and not variable._in_memory:
        variable = variable.to_base_variable().compute()
    if variable.dtype.kind != "O":
        return variable
    sample = _sample(variable)
    if isinstance(sample, datetime.date) and not hasattr(sample, "calendar"):
        return _in_utc(variable)
    if isinstance(sample, str | bytes) or hasattr(sample, "calendar"):
        return variable
    if isinstance(sample, tuple):
        raise _MultiIndexError(f"'{name}' holds tuples; reset a MultiIndex first")
    if variable._in_memory and pd.api.types.infer_dtype(variable.values.ravel()) == "floating":
        return variable.copy(deep=False, data=variable.values.astype(float))
    raise DTypeError(f"'{name}' holds objects that are neither text, times nor floats")


def _converted(variable: xr.Variable, convert: Callable[[Array], Array]) -> Any:
    if variable._in_memory:
        return convert(variable.values)
    if _sources.is_dask(variable._data):
        return variable.data.map_blocks(convert, meta=np.empty((0,) * variable.ndim, np.int64))
    return _Mapped(variable, convert)


def _calendar_of_datetimes(variable: xr.Variable) -> str:
    """NumPy's is the proleptic one, which the standard one agrees with since the reform."""
    given: str = variable.encoding.get("calendar", "")
    is_standard = given in ("standard", "gregorian") and variable._in_memory
    is_late = is_standard and not (variable.values.astype("M8[D]") < _REFORM).any()
    return given if is_late else "proleptic_gregorian"


def _numpy_times(variable: xr.Variable, dtype: np.dtype[Any]) -> Described:
    units = _UNITS[np.datetime_data(dtype)[0]]
    value = _converted(variable, lambda times: times.astype(dtype, copy=False).view(np.int64))
    if dtype.kind == "m":
        return Described(value, {"units": units, "dtype": dtype.name}, "days")
    attrs = {"units": units + _EPOCH, "calendar": _calendar_of_datetimes(variable)}
    return Described(value, attrs, "days" + _EPOCH)


def _cftimes(name: str, variable: xr.Variable, first: Any) -> Described:
    import cftime

    calendar, units = first.calendar, "microseconds" + _EPOCH

    def convert(dates: Array) -> Array:
        if any(getattr(date, "calendar", None) != calendar for date in dates.flat):
            raise DTypeError(f"'{name}' holds other things than dates of the calendar {calendar}")
        numbers: Any = cftime.date2num(dates.ravel(), units, calendar) if dates.size else []
        return np.asarray(numbers, np.int64).reshape(dates.shape)

    attrs = {"units": units, "calendar": calendar}
    wanted = f"days since {format_cftime_datetime(first)}"  # as xarray writes them
    return Described(_converted(variable, convert), attrs, wanted)


def _as_characters(variable: xr.Variable) -> dict[str, Any]:
    """Bytes are marked as NetCDF's characters are, so they come back as bytes by either way."""
    width = variable.dtype.itemsize if variable.dtype.kind == "S" else 1
    return {"original_char_length": width, "original_char_dim": f"string{width}"}


def _packing(variable: xr.Variable) -> tuple[float, float]:
    """The factor and offset by which xarray made its floats of a file's integers, or zeros."""
    encoding = variable.encoding
    with contextlib.suppress(TypeError, ValueError):
        if variable.dtype.kind == "f" and np.dtype(encoding.get("dtype")).kind in "iu":
            factor, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", -0.0)
            return float(np.asarray(factor).item()), float(np.asarray(offset).item())
    return 0.0, 0.0


def _was_float(variable: xr.Variable) -> bool:
    encoding = variable.encoding
    with contextlib.suppress(TypeError):
        return "original_floats" in encoding or np.dtype(encoding.get("dtype", int)).kind == "f"
    return False


def describe(name: str, variable: xr.Variable, bounded: xr.Variable | None) -> Described:
    """Numbers are stored as they are, whatever packing they once had."""
    attrs = dict(variable.attrs)
    if _text.is_pandas_categorical(variable):
        return Described(variable.to_index().array, attrs)
    sample: Any = _sample(variable) if variable.dtype.kind == "O" else None
    if variable.dtype.kind in "Mm":
        times = _numpy_times(
            variable, np.promote_types(variable.dtype, f"{variable.dtype.kind}8[s]")
        )
    elif hasattr(sample, "calendar"):
        times = _cftimes(name, variable, sample)
    else:
        if variable.dtype.kind == "S" or isinstance(sample, bytes):
            attrs |= _as_characters(variable)
        value = _sources.unwrap(variable)
        is_array = variable._in_memory and not _sparse.is_sparse(value)
        return Described(variable.values if is_array else value, attrs, None, _packing(variable))
    units = (variable if bounded is None else bounded).encoding.get("units")
    if bounded is None and variable.dtype.kind != "m" and _was_float(variable):
        attrs["original_floats"] = True
    return Described(times.value, attrs | times.attrs, units or times.time_units)


def labels_of(array: xr.DataArray) -> Iterator[tuple[str, Described]]:
    """The coordinates of its dimensions, but for those of a kind that no tensor holds."""
    for dim in [dim for dim in array.dims if dim in array.xindexes]:
        with contextlib.suppress(DTypeError):
            name = str(dim)
            labels = describe(name, normalise(name, array[dim].variable, is_label=True), None)
            labels.attrs.pop("bounds", None)
            yield name, labels
