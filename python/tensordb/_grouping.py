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

from ._ours import Ours, holds_ours

_SKIP_NAN = "max mean median min prod quantile std sum var".split()
_NAMES = {getattr(duck_array_ops, name): name for name in _SKIP_NAN} | {
    duck_array_ops.count: "count",
    duck_array_ops.array_all: "all",
    duck_array_ops.array_any: "any",
}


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
        self.dims = [groups._group_dim] if dims is None else dims
        self.dims = [dims] if isinstance(dims, str) else self.dims
        self.dim = groups.encoded.unique_coord.dims[0]

    def suits(self) -> bool:
        """Whether each group gives one slice, along a dimension that is new."""
        dims, data = self.dims, self.groups._obj
        is_listed = isinstance(dims, list | tuple) and set(dims) <= set(data.dims)
        return (dims is ... or (is_listed and self.groups._group_dim in dims)) and (
            self.dim not in data.dims
        )

    def of_part(self, part: Any) -> Any:
        dims = self.dims if self.dims is ... else [dim for dim in self.dims if dim in part.dims]
        return self._of_part(part, dims)

    def _in_engine(self, variable: Any, example: xr.Variable) -> xr.Variable:
        codes = self.groups.encoded.codes.variable
        axes = variable.get_axis_num(codes.dims)
        others = [dim for dim in variable.dims if dim not in (*codes.dims, *example.dims)]
        options = self.options | ({"axis": variable.get_axis_num(others)} if others else {})
        skips = self.skipna or (self.skipna is None and variable.dtype.kind in "cf")
        op = f"nan{self.op}" if skips and self.op in _SKIP_NAN else self.op
        labels = np.where(codes.values < 0, np.nan, codes.values)
        data = variable.data.by_group(labels, axes, op, **options).astype(example.dtype)
        first = variable.dims[min(axes)]
        dims = [self.dim if d == first else d for d in variable.dims if d in (first, *example.dims)]
        added = ["quantile"] * (data.ndim - len(dims))
        return xr.Variable(added + dims, data, example.attrs).transpose(self.dim, *example.dims)

    def _variable(self, name: Hashable | None, example: xr.Variable) -> Any:
        groups, size = self.groups, self.groups.encoded.unique_coord.size
        stacked, original = (
            data if name is None else data[name] for data in (groups._obj, groups._original_obj)
        )
        if groups._group_dim not in stacked.dims:
            return example.set_dims({self.dim: size, **example.sizes})
        is_ours = isinstance(data := original.variable._data, Ours) and data.table is None
        if is_ours and set(groups.encoded.codes.dims) <= set(original.dims):
            return self._in_engine(original.variable, example)
        stacked = xr.Dataset({"part": stacked.variable})
        picks = [{groups._group_dim: each} for each in groups.encoded.group_indices if each]
        parts = [self.of_part(stacked.isel(each)).variables["part"] for each in picks]
        return xr.Variable.concat(parts, self.dim)

    def result(self) -> Any:
        example = self.of_part(next(self.groups._iter_grouped()))
        whole: Any
        if isinstance(example, xr.DataArray):
            variable = self._variable(None, example.variable)
            whole = xr.DataArray(variable, example.coords, name=example.name)
        else:
            variables = {name: self._variable(name, x.variable) for name, x in example.items()}
            whole = xr.Dataset(variables, example.coords, example.attrs)
        one = copy.copy(self.groups)
        one.__class__ = _with_one_part(one.__class__)
        one._groups = whole.assign_coords(self.groups.encoded.coords)
        return one.map(lambda part: part, shortcut=False)


@functools.cache
def _with_one_part(kind: type) -> type:
    """Groups whose only part is their `_groups`."""
    members = {"__slots__": (), "_iter_grouped": lambda groups: iter([groups._groups])}
    return type(kind.__name__, (kind,), members)


def _is_ours(groups: Any) -> bool:
    return holds_ours(groups._obj) and not groups._by_chunked


def reduce(
    original: Callable[..., Any], groups: Any, func: Any, dim: Any = None, **kwargs: Any
) -> Any:
    """For `reduce()`, through which the usual reductions go."""
    given = {key: value for key, value in kwargs.items() if value is not None}
    own = {key: kwargs[key] for key in kwargs.keys() - {"shortcut", "axis"}}
    own["keep_attrs"] = given.get("keep_attrs", xr.get_options()["keep_attrs"] is not False)
    known = {"skipna", "ddof", "keep_attrs", "numeric_only", "shortcut"}
    if _is_ours(groups) and given.keys() <= known and (op := _NAMES.get(func)):
        options = {key: given[key] for key in given.keys() & {"ddof"}}
        plan = _Reduction(
            groups,
            dim,
            op,
            given.get("skipna"),
            options,
            lambda part, dims: part.reduce(func, dims, **own),
        )
        if plan.suits():
            return plan.result()
    return original(groups, func, dim, **kwargs)


def quantile(
    original: Callable[..., Any], groups: Any, q: Any, dim: Any = None, **kwargs: Any
) -> Any:
    if _is_ours(groups) and not kwargs.get("interpolation"):
        options = {"q": np.asarray(q, np.float64), "method": kwargs.get("method", "linear")}
        plan = _Reduction(
            groups,
            dim,
            "quantile",
            kwargs.get("skipna"),
            options,
            lambda part, dims: part.quantile(q, dims, **kwargs),
        )
        if plan.suits():
            return plan.result()
    return original(groups, q, dim, **kwargs)
