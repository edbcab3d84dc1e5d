"""Categoricals, which are the only text that an array cannot hold."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from . import _arrays, _core
from ._arrays import Array

PLAIN, CATEGORIES, ORDERED = range(3)


@dataclasses.dataclass(frozen=True, eq=False)
class Categorical:
    """An operand from outside the transaction."""

    codes: Array
    categories: Array
    ordered: bool

    def load(self, txn: _core.Txn) -> _core.Node:
        codes, categories = _arrays.wrap(txn, self.codes), _arrays.wrap(txn, self.categories)
        return _core.call(txn, "categorical", (), (codes, categories, self.ordered))


def copy_of(node: _core.Node) -> Categorical:
    codes, words = _arrays.read(_core.text_codes(node)), _arrays.read(_core.text_words(node))
    return Categorical(codes, words, _core.text_kind(node) == ORDERED)


def is_pandas_categorical(value: Any) -> bool:
    """Categories that are numbers make a tensor of numbers."""
    categories = getattr(getattr(value, "dtype", None), "categories", None)
    return categories is not None and categories.inferred_type in ("string", "bytes", "empty")


def from_pandas(value: Any) -> Categorical:
    """Of a Categorical, or of a Series, an Index or an xarray variable that holds one."""
    while not hasattr(value, "from_codes"):
        value = value.array if hasattr(value, "array") else value.data
    categories = np.array(value.categories, object)
    return Categorical(np.array(value.codes), categories, bool(value.ordered))
