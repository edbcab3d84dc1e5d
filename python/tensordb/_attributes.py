"""Attributes, which are kept as JSON and the dtype of its numbers."""

from __future__ import annotations

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

import numpy as np

from . import _core
from ._arrays import code_of, dtype_of
from ._errors import DTypeError
from ._lazy import Owner


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "Mm":
        return value.tolist()
    raise DTypeError(f"an attribute is kept as JSON, which has no {type(value).__name__}")


def encode(value: object) -> tuple[str, int]:
    """The JSON of a value, and the code of its dtype if it is NumPy's numbers, or else 0."""
    text = json.dumps(value, default=_plain, ensure_ascii=False)
    items = value if isinstance(value, list | tuple) else [value]
    rank = 0 if items is value else 1
    dtypes = {
        item.dtype if isinstance(item, np.ndarray | np.generic) and item.ndim <= rank else None
        for item in items
    }
    if len(dtypes) != 1 or (dtype := dtypes.pop()) is None or dtype.kind not in "iuf":
        return text, 0
    return text, code_of(np.promote_types(dtype, np.float32) if dtype.kind == "f" else dtype)


def decode(text: str, code: int) -> Any:
    """Numbers that Python's own would not stand for are NumPy's, and a list stays a list."""
    value = json.loads(text)
    if not code:
        return value
    numbers = np.array(value, dtype_of(code))
    if numbers.dtype in (np.int64, np.float64):
        return numbers.tolist()
    return list(numbers) if numbers.ndim else numbers[()]


class Attributes(MutableMapping[str, Any]):
    """The attributes of a tensor, a group or a store. A value that is read is a copy."""

    def __init__(self, catalog: Owner, owner: str) -> None:
        self._catalog = catalog
        self._owner = owner

    def __getitem__(self, key: str) -> Any:
        txn = self._catalog._txn()
        text = "".join(_core.attr_get(txn, self._owner, key))
        return decode(text, _core.attr_dtype(txn, self._owner, key))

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
        encoded = {key: encode(value) for key, value in dict(values, **more).items()}
        with self._catalog._writing() as tx:
            for done, (key, (text, code)) in enumerate(encoded.items()):
                with tx._finishing(done > 0):
                    _core.attr_set(tx._txn(), self._owner, key, text, code)

    def clear(self) -> None:
        """Delete them all in one transaction."""
        with self._catalog._writing() as tx:
            for done, key in enumerate(_core.attr_list(tx._txn(), self._owner)):
                with tx._finishing(done > 0):
                    _core.attr_set(tx._txn(), self._owner, key, None)

    def __repr__(self) -> str:
        return repr(dict(self))
