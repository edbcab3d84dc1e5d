"""Grouping by labels that stay lazy.

xarray lists the cells of each group in Python, which for many labels is slow and takes many times
their memory. It leaves lazy labels to flox, if it is told the groups. So the engine finds
those and then does flox's part. The labels are loaded only for what needs the groups one by one.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.core.groupby import GroupBy
from xarray.groupers import BinGrouper, UniqueGrouper

from ._blockwise import is_number
from ._errors import InvalidError
from ._ours import as_ours, holds_ours

MOST_LABELS = 1 << 14  # that xarray is given to list


def _told_its_groups(grouper: Any, labels: Any) -> Any:
    if isinstance(grouper, UniqueGrouper) and grouper.labels is None:
        found = np.asarray(np.unique(labels))
        if not (found := found[pd.notna(found)]).size:
            raise InvalidError("there are no groups, since every label is NaN")
        return UniqueGrouper(labels=found)
    if isinstance(grouper, BinGrouper) and isinstance(grouper.bins, int):
        ends = np.asarray(np.stack([np.nanmin(labels), np.nanmax(labels)]))
        edges = pd.cut(ends, grouper.bins, right=grouper.right, retbins=True)[1]
        return dataclasses.replace(grouper, bins=edges)
    return grouper


def _rises(values: Any) -> bool:
    values = np.asarray(values)
    return values.dtype.kind in "biuf" and values.size > 0 and all(values[:-1] < values[1:])


def _codes(grouper: Any, labels: Any) -> Any:
    """Each label's group or -1, if a search gives that. xarray's would call pandas on blocks."""
    if type(grouper) is UniqueGrouper and _rises(known := np.asarray(grouper.labels)):
        places = np.minimum(np.searchsorted(known, labels), len(known) - 1)
        return np.where(np.isin(labels, known), places, -1)
    if type(grouper) is BinGrouper and _rises(edges := np.asarray(grouper.bins)):
        places = np.searchsorted(edges, labels, "left" if grouper.right else "right")
        places = np.where(labels == edges[0], 1, places) if grouper.include_lowest else places
        return np.where(places < len(edges), places - 1, -1)
    return None


def _stay_lazy(key: Any, labels: Any) -> bool:
    if not isinstance(labels, xr.DataArray) or type(key.grouper) not in (UniqueGrouper, BinGrouper):
        return False
    is_ours = holds_ours(labels) or (labels.ndim > 1 and holds_ours(key.obj))
    return is_ours and labels.size > MOST_LABELS and is_number(labels.dtype)


def resolve(original: Callable[..., Any], key: Any) -> None:
    """For a grouper that is about to look at its labels."""
    names = getattr(key.obj, "variables", key.obj.coords)
    is_named = isinstance(key.group, Hashable) and key.group in names
    labels = key.obj[key.group] if is_named else key.group
    if _stay_lazy(key, labels):
        key.group = labels.copy(deep=False, data=as_ours(labels.variable).data)
        key.grouper = _told_its_groups(key.grouper, key.group.data)
        original(key)
        if (codes := _codes(key.grouper, key.group.data)) is not None:
            key.encoded.codes = key.codes.copy(deep=False, data=codes)
        return
    if holds_ours(labels):
        key.group = labels.copy(deep=False, data=labels.data.loaded())
    original(key)


def create(
    original: Callable[..., Any], groups: Any, data: Any, keys: Any, *args: Any, **kwargs: Any
) -> None:
    """xarray broadcasts several sets of labels together, such as months and a map of regions."""
    sizes = {dim: n for key in keys for dim, n in key.codes.sizes.items()}
    if len(keys) > 1 and holds_ours(data) and math.prod(sizes.values()) > MOST_LABELS:
        for key in keys:
            key.encoded.codes = key.codes.copy(deep=False, data=as_ours(key.codes.variable).data)
    original(groups, data, keys, *args, **kwargs)


def load(groups: Any) -> None:
    if groups._by_chunked and holds_ours(groups.encoded.codes):
        for key in groups.groupers:
            if holds_ours(key.group):
                key.group = key.group.copy(deep=False, data=key.group.data.loaded())
            key.encoded = key.grouper.factorize(key.group)
        groups.encoded.codes.data.require_room()
        create_as_xarray = GroupBy.__init__.__wrapped__  # type: ignore[attr-defined]
        create_as_xarray(groups, groups._original_obj, groups.groupers, groups._restore_coord_dims)


def one_by_one(original: Callable[..., Any], groups: Any, *args: Any, **kwargs: Any) -> Any:
    """For what goes through the cells of each group."""
    load(groups)
    return original(groups, *args, **kwargs)


class Keys:
    """The sets of labels of a groupby. In a result, each has a dimension."""

    def __init__(self, groups: Any) -> None:
        self.groups = groups
        self.names = [key.name for key in groups.groupers]
        self.lengths = [len(key) for key in groups.groupers]
        self.codes = [key.codes.variable for key in groups.groupers]
        self.sizes = {dim: n for codes in self.codes for dim, n in codes.sizes.items()}
        if len(self.sizes) < sum(codes.ndim for codes in self.codes):
            self.codes = [groups.encoded.codes.variable]  # the engine's keys share no axis

    def fold(self, variable: xr.Variable, op: str, **options: Any) -> Any:
        """With an axis for each name at the end. A group without cells has NaN."""
        keys = [
            (np.where(codes.data < 0, np.nan, codes.data), variable.get_axis_num(codes.dims))
            for codes in self.codes
        ]
        data, found = variable.data.by_keys(keys, op, **options)
        rank, axes = data.ndim - len(keys), [str(axis) for axis in range(data.ndim)]
        lengths = self.lengths if len(keys) > 1 else [math.prod(self.lengths)]
        some = xr.DataArray(data, dict(zip(axes[rank:], found)), axes)
        every = some.reindex(dict(zip(axes[rank:], map(np.arange, lengths))))
        return every.data.reshape(*data.shape[:rank], *self.lengths)

    def labelled(self, result: Any) -> Any:
        """With the coordinates of the groups, and their dimensions where xarray has them."""
        keys = self.groups.groupers
        for key in keys:
            index = xr.Variable(key.name, key.full_index, key.group.attrs)
            result = result.assign_coords({key.name: index})
        if len(keys) > 1:
            return result
        result, dims = result.transpose(*self.names, ...), self.groups._original_obj.dims
        if isinstance(result, xr.Dataset):
            return result
        along = keys[0].codes.dims
        order = [self.names[0] if (dim,) == along else dim for dim in dims]
        return result.transpose(*[dim for dim in order if dim in result.dims], ...)
