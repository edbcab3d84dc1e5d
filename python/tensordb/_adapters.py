"""Ways into xarray where it has none for other arrays than NumPy's and Dask's.

Each wraps one of its functions, and calls that as it is unless the data is ours. They are put in
place when the first of our arrays is made.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import nputils

from . import _grouping, _keys
from ._ours import Ours, Whole, as_ours, holds_ours

MOST_PICKS = 1 << 20

_ROLLING_OPTIONS: dict[str, set[str]] = {
    **{name: set() for name in ("sum", "mean", "min", "max", "median")},
    **{name: {"ddof"} for name in ("var", "std")},
}
_ROLLING_INTERNALS = (
    "bottleneck_move_func",
    "numbagg_move_func",
    "fillna",
    "sliding_window_view_kwargs",
)


def _suits_flox(original: Callable[..., Any], data: Any) -> Any:
    """flox would load them."""
    return not holds_ours(data) and original(data)


def _group_arithmetic(
    original: Callable[..., Any], groups: Any, other: Any, *args: Any, **kwargs: Any
) -> Any:
    """An operand in memory would be given to Dask."""
    is_array = isinstance(other, xr.Dataset | xr.DataArray)
    if is_array and holds_ours(groups._original_obj) and not other.chunks:
        other = other.chunk(chunked_array_type="tensordb")
    return original(groups, other, *args, **kwargs)


def _lazy_indexers(original: Callable[..., Any], indexers: Any) -> Any:
    """Coordinates in memory can be indexed by ours, which that computes."""
    return original([item for item in indexers if not isinstance(item, Ours)])


def _picked_by_many(
    original: Callable[..., Any], variable: Any, indexers: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """Unless ours is large, as in `x.isel(level=x.argmax("level"))`. Then they become lazy too."""
    is_many = any(holds_ours(x) and x.size > MOST_PICKS for x in (indexers or kwargs).values())
    return original(as_ours(variable) if is_many else variable, indexers, *args, **kwargs)


def _of_dates(original: Callable[..., Any], dates: Any, *args: Any) -> Any:
    """`.dt`, whose dtypes depend on whether a date is missing."""
    return original(dates.loaded() if isinstance(dates, Ours) else dates, *args)


def _rank(
    original: Callable[..., Any], data: Any, dim: Any, *, pct: bool = False, keep_attrs: Any = None
) -> Any:
    """It would need bottleneck."""
    if not holds_ours(data) or dim not in data.dims:
        return original(data, dim, pct=pct, keep_attrs=keep_attrs)
    ranked = data.drop_vars([name for name, x in data.items() if dim not in x.dims])
    for name in ranked:
        x: Any = as_ours(ranked.variables[name])
        ranks = x.copy(deep=False, data=x.data.ranks(x.get_axis_num(dim)))
        ranked[name] = ranks / x.count(dim) if pct else ranks
    keeps = xr.get_options()["keep_attrs"] is not False if keep_attrs is None else keep_attrs
    return ranked if keeps else ranked.drop_attrs(deep=False)


def _rolling(
    original: Callable[..., Any],
    windows: Any,
    *,
    array_agg_func: Any,
    rolling_agg_func: Any,
    keep_attrs: bool | None,
    **options: Any,
) -> Any:
    """One step, where xarray would fill, pad, fold and mask, and do all that again to count."""
    x, given = windows.obj, {k: v for k, v in options.items() if k not in _ROLLING_INTERNALS}
    name = "mean" if rolling_agg_func else array_agg_func.__name__
    allowed = _ROLLING_OPTIONS.get(name)
    is_plain = allowed is not None and given.keys() <= allowed and x.dtype in ("f4", "f8")
    if not (is_plain and holds_ours(x) and windows.min_periods <= math.prod(windows.window)):
        functions = {"array_agg_func": array_agg_func, "rolling_agg_func": rolling_agg_func}
        return original(windows, keep_attrs=keep_attrs, **functions, **options)
    spans = {"window": tuple(windows.window), "axis": x.get_axis_num(windows.dim)}
    spans |= {"center": tuple(map(bool, windows.center)), "min_periods": windows.min_periods}
    data = x.data.rolled(f"nan{name}", spans, given)
    return xr.DataArray(data, x.coords, x.dims, x.name, x.attrs if keep_attrs else None)


def _chunk(original: Callable[..., Any], data: Any, *args: Any, **kwargs: Any) -> Any:
    """`chunk()` moves them to Dask only if that is asked for by name."""
    if kwargs.get("chunked_array_type") or not holds_ours(data):
        return original(data, *args, **kwargs)
    call = inspect.signature(original).bind(data, *args, **kwargs)
    call.arguments["chunked_array_type"] = call.arguments.get("chunked_array_type") or "tensordb"
    return original(*call.args, **call.kwargs)


def _manager_of(original: Callable[..., Any], *arrays: Any) -> Any:
    """xarray would refuse ours beside Dask's, which ours can read."""
    return original(*[x for x in arrays if isinstance(x, Ours)] or arrays)


def _zarr_chunks(
    original: Callable[..., Any], enc_chunks: Any, var_chunks: Any, *args: Any, **kwargs: Any
) -> Any:
    """Zarr chooses them, as for an array in memory."""
    return original(
        enc_chunks, None if isinstance(var_chunks, Whole) else var_chunks, *args, **kwargs
    )


def _push(original: Callable[..., Any], array: Any, n: int | None = None, axis: int = -1) -> Any:
    """ffill and bfill, which go to numbagg or bottleneck."""
    return array.ffill(axis, n) if isinstance(array, Ours) else original(array, n, axis)


def _einsum(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The engine orders products itself, and opt_einsum would look for a module of our arrays."""
    is_ours = any(isinstance(arg, Ours) for arg in args)
    return (np.einsum if is_ours else original)(*args, **kwargs)


def _fit_lanes(solve: Callable[..., Any], lhs: Any, lanes: Any, **options: Any) -> Any:
    terms, residuals = solve(lhs, lanes.reshape(-1, len(lhs)).T, **options)
    return np.column_stack([terms.T, residuals]).reshape(*lanes.shape[:-1], -1)


def _least_squares(original: Callable[..., Any], lhs: Any, rhs: Any, **options: Any) -> Any:
    """polyfit, block by block."""
    if not isinstance(rhs, Ours):
        return original(lhs, rhs, **options)
    fit = functools.partial(_fit_lanes, nputils.least_squares, lhs, **options)
    both: Any = rhs.map_lanes(fit, 0, np.promote_types(lhs.dtype, rhs.dtype), lhs.shape[1] + 1)
    return both[:-1], both[-1]


_ADAPTERS: list[tuple[str, str, Callable[..., Any]]] = [
    ("core._aggregations", "contains_only_chunked_or_numpy", _suits_flox),
    ("core.groupby", "contains_only_chunked_or_numpy", _suits_flox),
    ("core.groupby", "ResolvedGrouper.__post_init__", _keys.resolve),
    ("core.groupby", "GroupBy.__init__", _keys.create),
    ("core.groupby", "GroupBy._raise_if_by_is_chunked", _keys.one_by_one),
    ("core.groupby", "GroupBy._first_or_last", _keys.one_by_one),
    ("core.groupby", "GroupBy.__iter__", _keys.one_by_one),
    ("core.groupby", "GroupBy.groups", _keys.one_by_one),
    ("core.groupby", "GroupBy.sizes", _keys.one_by_one),
    ("core.groupby", "GroupBy._binary_op", _group_arithmetic),
    ("core.groupby", "DataArrayGroupByBase.reduce", _grouping.reduce),
    ("core.groupby", "DatasetGroupByBase.reduce", _grouping.reduce),
    ("core.groupby", "GroupBy.quantile", _grouping.quantile),
    ("core.indexing", "_assert_not_chunked_indexer", _lazy_indexers),
    ("core.variable", "Variable.isel", _picked_by_many),
    ("core.accessor_dt", "_get_date_field", _of_dates),
    ("core.accessor_dt", "_round_field", _of_dates),
    ("core.accessor_dt", "_strftime", _of_dates),
    ("core.dataset", "Dataset.rank", _rank),
    ("core.dataset", "Dataset.chunk", _chunk),
    ("core.variable", "Variable.chunk", _chunk),
    ("core.dataset", "get_chunked_array_type", _manager_of),
    ("core.datatree", "get_chunked_array_type", _manager_of),
    ("computation.apply_ufunc", "get_chunked_array_type", _manager_of),
    ("computation.rolling", "DataArrayRolling._array_reduce", _rolling),
    ("backends.common", "get_chunked_array_type", _manager_of),
    ("backends.zarr", "_determine_zarr_chunks", _zarr_chunks),
    ("core.duck_array_ops", "_push", _push),
    ("core.duck_array_ops", "einsum", _einsum),
    ("core.nputils", "least_squares", _least_squares),
]


def _wrapped(original: Any, adapter: Callable[..., Any]) -> Any:
    if isinstance(original, property):
        return property(_wrapped(original.fget, adapter))
    return functools.wraps(original)(lambda *args, **kwargs: adapter(original, *args, **kwargs))


@functools.cache
def install() -> None:
    """A release of xarray that lacks one of the functions is left to its own ways there."""
    for module, path, adapter in _ADAPTERS:
        *steps, name = path.split(".")
        holder = functools.reduce(getattr, steps, importlib.import_module(f"xarray.{module}"))
        if original := getattr(holder, name, None):
            setattr(holder, name, _wrapped(original, adapter))
