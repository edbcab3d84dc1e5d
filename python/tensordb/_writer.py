"""The library's writer of datasets, which also takes any value that comes block by block."""

from __future__ import annotations

import contextlib
import enum
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _arrays, _attributes, _core, _operands, _sources, _sparse
from ._arrays import Box, Shape
from ._errors import DTypeError, Error, InvalidError
from ._lazy import Owner
from ._parcels import Form, Parcel

Join: TypeAlias = Literal["exact", "inner", "outer"]
Dims: TypeAlias = tuple[str | None, ...]

_JOINS = ("exact", "inner", "outer")


class Mode(enum.IntEnum):
    """What becomes of the tensors that exist: tdb_if_exists."""

    REFUSE = 0
    REPLACE = 1
    APPEND = 2
    UPDATE = 3
    OVERWRITE = 4
    CLEAR = 5
    ASSIGN = 6


class Remedy(enum.IntEnum):
    """The details of a refusal that say how to go on."""

    SAMPLE = _core.NEEDS_SAMPLE
    MODE = _core.NEEDS_MODE
    GROUP = _core.NEEDS_GROUP
    APPEND = _core.NEEDS_APPEND
    UPDATE = _core.NEEDS_UPDATE
    JOIN = _core.NEEDS_JOIN
    ALONG = _core.NEEDS_ALONG


class Layout(NamedTuple):
    """What the caller asked for. None leaves a part as the value has it."""

    code: int | None = None
    chunks: Shape | None = None
    sparse: bool | None = None
    fill: object = None
    tolerance: float = 0.0
    packing: tuple[float, float] = (0.0, 0.0)  # the factor and offset that it was unpacked by

    def schema(self, txn: _core.Txn, shape: Shape) -> tuple[Any, ...]:
        assert self.code
        fill = _arrays.scalar_bytes(txn, 0 if self.fill is None else self.fill, self.code)
        return self.code, shape, self.chunks, bool(self.sparse), fill, self.tolerance


def prefix_of(group: str | None) -> str:
    name = (group or "").strip("/")
    return f"{name}/" if name else ""


def tolerance_of(given: object) -> float:
    if given is None:
        return 0.0
    if isinstance(given, bool) or not isinstance(given, numbers.Real):
        raise DTypeError(f"a tolerance is a number, not {given!r}")
    return float(given)


def join_code(join: str) -> int:
    if join not in _JOINS:
        raise InvalidError(f"join is one of {_JOINS}, not {join!r}")
    return _JOINS.index(join)


@contextlib.contextmanager
def hinting(spellings: Mapping[int, str]) -> Iterator[None]:
    """Add to a refusal how its remedy is spelled here."""
    try:
        yield
    except Error as error:
        if error.detail in spellings:
            error.args = (f"{error} ({spellings[error.detail]})",)
        raise


class Writer:
    """Describe a dataset inside a `with` block. It is written at the end, unless that fails."""

    def __init__(
        self,
        tx: Owner,
        mode: Mode,
        group: str = "",
        along: str | None = None,
        join: str = "exact",
        tolerance: float = 0.0,
    ) -> None:
        self._tx, self._txn = tx, tx._txn()
        self._sources: dict[str, tuple[_sources.Source, Layout]] = {}
        self.notes: list[str] = []  # of what was left out
        self._node = _core.dataset_open(
            self._txn, group, mode, join_code(join), along, self.notes, tolerance
        )

    def add(
        self,
        name: str,
        node: _core.Node,
        dims: Dims | None,
        layout: Layout | None = None,
        time_units: str | None = None,
    ) -> None:
        shape, code, _ = _core.form(node)
        layout = layout or Layout()
        needs_schema = layout.code or layout.tolerance
        schema = layout._replace(code=code).schema(self._txn, shape) if needs_schema else None
        _core.dataset_add(self._node, name, node, schema, dims, time_units, layout.packing)

    def add_source(
        self,
        name: str,
        source: _sources.Source,
        dims: Dims | None,
        layout: Layout,
        time_units: str | None = None,
    ) -> None:
        """It is read when the library asks for it."""
        given = layout = layout._replace(code=layout.code or _arrays.code_of(source.dtype))
        sample = getattr(source.value, "_meta", None)  # an empty block of a Dask array
        if _sparse.is_sparse(sample) and layout.sparse is not False:
            fill = getattr(sample, "fill_value", 0) if layout.fill is None else layout.fill
            layout = layout._replace(sparse=True, fill=fill)
        schema = layout.schema(self._txn, source.shape)
        _core.dataset_add(self._node, name, None, schema, dims, time_units, layout.packing)
        self._sources[name] = source, given

    def annotate(self, owner: str, attrs: Mapping[Any, Any]) -> None:
        for key, value in attrs.items():
            _core.dataset_attr(self._node, owner, key, *_attributes.encode(value))

    def add_group(self, prefix: str) -> None:
        """It is kept even if nothing is put in it."""
        _core.dataset_attr(self._node, prefix, None, None, 0)

    def _send(self, name: str, chunks: Shape, form: tuple[bytes, int, Shape] | None) -> None:
        source, layout = self._sources[name]
        chunks = chunks[: len(source.shape)]

        def put(box: Box, values: Any) -> None:
            start = tuple(cut.start for cut in box)
            if isinstance(values, Parcel):
                _core.dataset_put_parcel(self._node, start, values.data)
            else:
                node = _operands.as_node(self._tx, self._txn, values, layout.code, layout.fill)
                _core.dataset_put(self._node, start, node)

        source.send(put, chunks, Form(*form, chunks) if form else None)

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            while kind is None and (awaited := _core.dataset_write(self._node)):
                self._send(*awaited)
        finally:
            _core.dataset_close(self._node)
