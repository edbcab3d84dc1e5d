"""xarray's usual reductions by group, with one call for each variable.

By itself xarray reduces each group and stacks the results. The planner makes one fold of that, but
xarray takes about a millisecond for each group. Here it reduces only the first, which settles the
dimensions, dtypes and attributes, and then finishes the whole as it would the stack.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import duck_array_ops

from . import _keys
from ._blockwise import is_number
from ._ours import Ours, as_ours, holds_ours

_SKIP_NAN = "max mean median min prod quantile std sum var".split()
_NAMES = {getattr(duck_array_ops, name): name for name in _SKIP_NAN} | {
    duck_array_ops.count: "count",
    duck_array_ops.array_all: "all",
    duck_array_ops.array_any: "any",
    duck_array_ops.first: "first",
    duck_array_ops.last: "last",
}
_OF_FLOX = {"engine", "method", "reindex"}  # ways to get the same result


class _Reduction:
    """`op` over `dims` in each group. `of_part(part, dims)` has xarray do that to one group."""

    def __init__(
        self,
        groups: Any,
        dims: Any,
        op: str,
        skipna: bool | None,
        options: dict[str, Any],
        of_part: Callable[[Any, Any], Any],
    ) -> None:
        self.groups, self.op, self.skipna, self.options = groups, op, skipna, options
        self._of_part = of_part
        self.dims = [dims] if isinstance(dims, str) else dims
        self.dim = groups.encoded.unique_coord.dims[0]

    def _is_over(self, needed: Any, data: Any) -> bool:
        dims = list(needed) if self.dims is None else self.dims
        is_listed = isinstance(dims, list | tuple) and set(needed) <= set(dims) <= set(data.dims)
        return (dims is ... or is_listed) and self.dim not in data.dims

    def _suits_parts(self) -> bool:
        """Whether xarray has the groups, and each gives one slice along a new dimension."""
        groups = self.groups
        return (
            not groups._by_chunked
            and sum(map(bool, groups.encoded.group_indices)) == groups.encoded.unique_coord.size
            and self._is_over([groups._group_dim], groups._obj)
        )

    def _suits_keys(self) -> bool:
        data, keys = self.groups._original_obj, _keys.Keys(self.groups)
        arrays = [data.variables[x] for x in data] if isinstance(data, xr.Dataset) else [data]
        return (
            self.op not in ("first", "last")
            and all(is_number(x.dtype) for x in arrays if keys.sizes.keys() & set(x.dims))
            and self._is_over(keys.sizes, data)
            and not set(keys.names) & set(data.dims)
        )

    def of_part(self, part: Any, usual: Any = None) -> Any:
        dims = (usual or [self.groups._group_dim]) if self.dims is None else self.dims
        return self._of_part(part, dims if dims is ... else [d for d in dims if d in part.dims])

    def _folded(self, variable: Any, gone: list[Hashable], fold: Callable[..., Any]) -> Any:
        """`fold(op, **options)` reduces by group. The dimensions `gone` go too."""
        axis = {"axis": variable.get_axis_num(gone)} if gone else {}
        options = {key: value for key, value in self.options.items() if key != "min_count"}
        skips = self.skipna or (self.skipna is None and variable.dtype.kind in "cf")
        op = f"nan{self.op}" if skips and self.op in _SKIP_NAN else self.op
        data = fold(op, **options, **axis)
        if skips and (least := self.options.get("min_count")):
            data = np.where(fold("count", **axis) < least, np.nan, data)
        return data

    def _ends(self, x: Any, labels: Any, axis: int) -> Any:
        """The first or last cell of each group, which is no NaN if that can be."""
        if self.op == "last":
            x, labels = np.flip(x, axis), labels[::-1]
        if self.skipna is False or x.dtype.kind not in "cf":
            found, places = np.unique(labels, return_index=True)
            return np.take(x, places[~np.isnan(found)], axis)
        return np.take_along_axis(x, np.isnan(x).by_group(labels, (axis,), "argmin"), axis)

    def _in_engine(self, variable: Any, example: xr.Variable) -> xr.Variable:
        codes = self.groups.encoded.codes.variable
        axes = variable.get_axis_num(codes.dims)
        labels = np.where(codes.values < 0, np.nan, codes.values)
        first = variable.dims[min(axes)]
        if self.op in ("first", "last"):
            if codes.ndim > 1:
                variable, first = variable.stack({self.dim: codes.dims}), self.dim
            data = self._ends(variable.data, labels.ravel(), variable.get_axis_num(first))
        else:
            gone = [dim for dim in variable.dims if dim not in (*codes.dims, *example.dims)]
            fold = functools.partial(variable.data.by_group, labels, axes)
            data = self._folded(variable, gone, fold)
        dims = [self.dim if d == first else d for d in variable.dims if d in (first, *example.dims)]
        added = ["quantile"] * (data.ndim - len(dims))
        whole = xr.Variable(added + dims, data.astype(example.dtype), example.attrs)
        return whole.transpose(self.dim, *example.dims)

    def _variable(self, name: Hashable | None, example: xr.Variable) -> Any:
        groups, size = self.groups, self.groups.encoded.unique_coord.size
        stacked, original = (
            data.variable if name is None else data.variables[name]
            for data in (groups._obj, groups._original_obj)
        )
        if groups._group_dim not in stacked.dims:
            return example.set_dims({self.dim: size, **example.sizes})
        is_ours = isinstance(data := original._data, Ours) and data.table is None
        if is_ours and set(groups.encoded.codes.dims) <= set(original.dims):
            return self._in_engine(original, example)
        stacked = xr.Dataset({"part": stacked})
        picks = [{groups._group_dim: each} for each in groups.encoded.group_indices if each]
        parts = [self.of_part(stacked.isel(each)).variables["part"] for each in picks]
        return xr.Variable.concat(parts, self.dim)

    def _by_parts(self) -> Any:
        example = self.of_part(next(self.groups._iter_grouped()))
        whole: Any
        if isinstance(example, xr.DataArray):
            variable = self._variable(None, example.variable)
            whole = xr.DataArray(variable, example.coords, name=example.name)
        else:
            variables = {name: self._variable(name, example.variables[name]) for name in example}
            whole = xr.Dataset(variables, example.coords, example.attrs)
        one = copy.copy(self.groups)
        one.__class__ = _with_one_part(one.__class__)
        one._groups = whole.assign_coords(self.groups.encoded.coords)
        return one.map(lambda part: part, shortcut=False)

    def _keyed(self, keys: _keys.Keys, variable: xr.Variable, example: xr.Variable) -> Any:
        if not keys.sizes.keys() & set(variable.dims):
            return example.set_dims({**example.sizes, **dict(zip(keys.names, keys.lengths))})
        variable = as_ours(variable).set_dims({**variable.sizes, **keys.sizes})
        gone = [dim for dim in variable.dims if dim not in (*keys.sizes, *example.dims)]
        data = self._folded(variable, gone, functools.partial(keys.fold, variable))
        is_exact = example.dtype.kind not in "cf"  # and so has no room for the NaN of no cells
        data = data if is_exact else data.astype(example.dtype)
        return xr.Variable((*example.dims, *keys.names), data, example.attrs)

    def _by_keys(self) -> Any:
        data, keys = self.groups._original_obj, _keys.Keys(self.groups)
        example = self.of_part(data, keys.sizes).drop_vars(keys.names, errors="ignore")
        if isinstance(example, xr.DataArray):
            variable = self._keyed(keys, data.variable, example.variable)
            return keys.labelled(xr.DataArray(variable, example.coords, name=example.name))
        variables = {
            name: self._keyed(keys, data.variables[name], example.variables[name])
            for name in example
        }
        return keys.labelled(xr.Dataset(variables, example.coords, example.attrs))

    def result(self) -> Any:
        """None if it is left to xarray."""
        if not self._suits_parts() and self._suits_keys():
            return self._by_keys()
        _keys.load(self.groups)
        return self._by_parts() if self._suits_parts() else None


@functools.cache
def _with_one_part(kind: type) -> type:
    """Groups whose only part is their `_groups`."""
    members = {"__slots__": (), "_iter_grouped": lambda groups: iter([groups._groups])}
    return type(kind.__name__, (kind,), members)


def reduce(
    original: Callable[..., Any], groups: Any, func: Any, dim: Any = None, **kwargs: Any
) -> Any:
    """For `reduce()`, through which the usual reductions go."""
    if holds_ours(groups._obj) and (op := _NAMES.get(func)):
        kwargs = {key: kwargs[key] for key in kwargs.keys() - _OF_FLOX}
        given = {key: value for key, value in kwargs.items() if value is not None}
        own = {key: kwargs[key] for key in kwargs.keys() - {"shortcut", "axis"}}
        own["keep_attrs"] = given.get("keep_attrs", xr.get_options()["keep_attrs"] is not False)
        options = {key: given[key] for key in given.keys() & {"ddof", "min_count"}}
        is_usual = given.keys() <= {*options, "skipna", "keep_attrs", "numeric_only", "shortcut"}
        of_part = lambda part, dims: part.reduce(func, dims, **own)  # noqa: E731
        plan = _Reduction(groups, dim, op, given.get("skipna"), options, of_part)
        if is_usual and (result := plan.result()) is not None:
            return result
    _keys.load(groups)
    return original(groups, func, dim, **kwargs)


def quantile(
    original: Callable[..., Any], groups: Any, q: Any, dim: Any = None, **kwargs: Any
) -> Any:
    if holds_ours(groups._obj) and not kwargs.get("interpolation"):
        options = {"q": np.asarray(q, np.float64), "method": kwargs.get("method", "linear")}
        of_part = lambda part, dims: part.quantile(q, dims, **kwargs)  # noqa: E731
        plan = _Reduction(groups, dim, "quantile", kwargs.get("skipna"), options, of_part)
        if (result := plan.result()) is not None:
            return result
    _keys.load(groups)
    return original(groups, q, dim, **kwargs)
