"""Attributes, which are kept as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

import numpy as np

from . import _core
from ._errors import DTypeError
from ._lazy import Owner


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "Mm":
        return value.tolist()
    raise DTypeError(f"an attribute is kept as JSON, which has no {type(value).__name__}")


class Attributes(MutableMapping[str, Any]):
    """The attributes of a tensor, a group or a store. A value that is read is a copy."""

    def __init__(self, catalog: Owner, owner: str) -> None:
        self._catalog = catalog
        self._owner = owner

    def __getitem__(self, key: str) -> Any:
        return json.loads("".join(_core.attr_get(self._catalog._txn(), self._owner, key)))

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __delitem__(self, key: str) -> None:
        with self._catalog._writing() as tx:
            _core.attr_set(tx._txn(), self._owner, key, None)

    def _keys(self) -> list[str]:
        return _core.attr_list(self._catalog._txn(), self._owner)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())

    def update(self, values: Any = (), /, **more: Any) -> None:
        """Set several attributes in one transaction."""
        texts = {
            key: json.dumps(value, default=_plain, ensure_ascii=False)
            for key, value in dict(values, **more).items()
        }
        with self._catalog._writing() as tx:
            for key, text in texts.items():
                _core.attr_set(tx._txn(), self._owner, key, text)

    def clear(self) -> None:
        """Delete them all in one transaction."""
        with self._catalog._writing() as tx:
            for key in _core.attr_list(tx._txn(), self._owner):
                _core.attr_set(tx._txn(), self._owner, key, None)

    def __repr__(self) -> str:
        return repr(dict(self))
