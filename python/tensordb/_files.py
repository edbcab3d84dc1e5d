"""Import and export, in the formats that the library knows."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

from . import _arrays, _core, _operands
from ._arrays import ShapeLike
from ._errors import InvalidError, MissingFileError, NotFoundError
from ._lazy import Lazy, Owner
from ._writer import Join, Remedy, hinting, join_code, tolerance_of

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_IF_EXISTS = ("refuse", "replace", "append", "update")
_SPELLINGS: dict[int, str] = {
    Remedy.MODE: "if_exists= or prefix=",
    Remedy.GROUP: 'prefix="GROUP/"',
    Remedy.APPEND: 'if_exists="append"',
    Remedy.UPDATE: 'if_exists="update" writes over it',
    Remedy.JOIN: 'join="inner" or join="outer"',
    Remedy.ALONG: "append_dim=NAME",
}
_LAYOUTS = {None: 0, False: 1, True: 2}


@contextlib.contextmanager
def expecting(*paths: Path) -> Iterator[None]:
    """Report a missing file as Python does."""
    try:
        yield
    except NotFoundError as error:
        if all(map(os.path.exists, paths)):
            raise
        raise MissingFileError(str(error)) from None


def _warn_of_masked(variable: str, cells: int) -> None:
    warnings.warn(
        f"masked {cells} cell{'s' * (cells != 1)} of {variable!r}, never written or outside the "
        "valid range (raw=True keeps all)",
        stacklevel=3,
    )


def import_file(
    self: Owner,
    path: Path | Iterable[Path],
    name: str | None = None,
    *,
    format: str | None = None,
    only: str | Iterable[str] | None = None,
    prefix: str | None = None,
    if_exists: Literal["refuse", "replace", "append", "update"] = "refuse",
    append_dim: str | int | None = None,
    join: Join = "exact",
    chunks: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    sparse: bool | None = None,
    tolerance: float | None = None,
    raw: bool = False,
    coordinates: bool = False,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    sample: str | Iterable[str] | None = None,
    on_skipped: Callable[[str], object] | None = None,
    on_masked: Callable[[str, int], object] | None = None,
) -> list[str]:
    """Store the arrays of a file, as `tensordb import` does, and return their names.

    To append, `path` may be several files, which come in by their times, and `sample` then has a
    name for each.

    A part of the file that no tensor can hold is an error, unless `on_skipped` is there to be told.
    `on_masked` is told how many cells of a NetCDF variable were never written or outside its valid
    range; without it, that is a warning.
    """
    if if_exists not in _IF_EXISTS:
        raise InvalidError(f"if_exists is one of {_IF_EXISTS}, not {if_exists!r}")
    only = only if only is None or isinstance(only, str) else ",".join(only)
    texts = format, name, only, prefix, None if append_dim is None else str(append_dim)
    several = [path] if isinstance(path, str | bytes | os.PathLike) else path
    paths = tuple(map(os.fsencode, several))
    samples = () if sample is None else [sample] if isinstance(sample, str) else sample
    code = 0 if dtype is None else _arrays.code_of(dtype)
    codes = _IF_EXISTS.index(if_exists), join_code(join), code, _LAYOUTS[sparse]
    marks = (delimiter or "\0").encode(), (decimal or "\0").encode()
    table = raw, coordinates, *marks, 0 if header is None else header or -1
    skipped: list[str] = []
    masked: list[str] = []
    replaced = None if if_exists == "replace" else ()
    with self._writing() as tx, tx._rebinding(replaced), expecting(*paths), hinting(_SPELLINGS):
        names = _core.import_file(
            tx._txn(),
            paths,
            tuple(map(str.encode, samples)),
            texts,
            codes,
            _arrays.optional_lengths(chunks),
            table,
            skipped if on_skipped else None,
            masked,
            tolerance_of(tolerance),
        )
        with tx._finishing():
            for message in skipped:
                assert on_skipped
                on_skipped(message)
            for variable, cells in zip(masked[::2], masked[1::2], strict=True):
                (on_masked or _warn_of_masked)(variable, int(cells))
    return list(dict.fromkeys(names))


def export(
    self: Owner,
    path: Path,
    tensors: str | Lazy | Iterable[str] | Mapping[str, Any] | None = None,
    *,
    format: str | None = None,
) -> None:
    """Write every tensor to a file, or those that are named, or a mapping of expressions."""
    txn = self._txn()
    if isinstance(tensors, Lazy):
        tensors = {tensors._name or "result": tensors}
    if isinstance(tensors, Mapping):
        nodes = {name: _operands.as_node(self, txn, value) for name, value in tensors.items()}
    else:
        names = [tensors] if isinstance(tensors, str) else tensors
        names = _core.names(txn) if names is None else names
        nodes = {name: _core.ref(txn, name) for name in names}
    _core.export(txn, os.fsencode(path), format, tuple(nodes.items()))
