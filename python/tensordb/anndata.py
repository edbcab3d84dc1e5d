"""AnnData objects in a store, laid out as `tensordb import` lays out an .h5ad file."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import anndata
import numpy as np
import pandas as pd

from . import _core, _operands
from ._catalog import Catalog
from ._elements import Element, Tree, describe
from ._entries import Entries
from ._errors import DTypeError, InvalidError, NotFoundError, ShapeError
from ._files import Path
from ._lazy import Lazy
from ._store import Store, writing_to
from ._writer import Join, Mode, Remedy, hinting, join_code, prefix_of

__all__ = ["read", "store"]

_MAPPINGS = "layers", "obsm", "varm", "obsp", "varp"
_MODES = {"a": Mode.OVERWRITE, "w-": Mode.REFUSE, "w": Mode.CLEAR}
_SPELLINGS: dict[int, str] = {
    Remedy.MODE: 'append_dim="obs", group= or mode="w"',
    Remedy.GROUP: 'group= or mode="w"',
    Remedy.APPEND: 'append_dim="obs"',
    Remedy.JOIN: 'join="inner" or join="outer"',
    Remedy.SAMPLE: "sample=NAME",
}


def _elements(data: anndata.AnnData) -> Iterator[Element]:
    parts = {"obs": data.obs, "var": data.var, "uns": data.uns}
    for name in _MAPPINGS:
        parts[name] = {key: x for key, x in getattr(data, name).items() if key is not None}
    parts["X"] = data.X if not data.isbacked or "X" in data.file else None
    if (raw := data.raw) is not None:
        parts["raw"] = {"X": raw.X, "var": raw.var, "varm": dict(raw.varm)}
    for name, part in parts.items():
        yield from describe(name, part)


def _with_node(tx: Catalog, element: Element) -> Element:
    if (value := element.value) is None:
        return element
    try:
        if isinstance(value, Entries):
            return element._replace(value=value.load(tx._txn()))
        value = value if hasattr(value, "shape") else np.array(value)
        return element._replace(value=_operands.as_node(tx, tx._txn(), value))
    except (TypeError, ValueError) as error:
        raise DTypeError(f"'{element.path}' cannot be stored: {error}") from error


def store(
    adata: anndata.AnnData,
    target: Path | Catalog,
    *,
    group: str | None = None,
    mode: Literal["a", "w", "w-"] = "a",
    append_dim: Literal["obs", "var"] | None = None,
    join: Join = "exact",
    sample: str | None = None,
) -> None:
    """Store all of an AnnData in one transaction, or none of it, lined up by its names.

    Its parts replace those of the same names, but the cells and genes cannot change. `mode="w"`
    drops the group first, and `mode="w-"` replaces nothing. `append_dim="obs"` adds cells, and
    `join` then allows other genes. `sample` puts "-" and this after the name of each cell.
    """
    if not isinstance(adata, anndata.AnnData):
        raise DTypeError(f"expected an AnnData, not {type(adata).__name__}")
    if mode not in _MODES or (append_dim and mode != "a"):
        raise InvalidError(f'mode is "a", or without append_dim "w" or "w-", not {mode!r}')
    action = Mode.APPEND if append_dim else _MODES[mode]
    notes: list[str] = []
    with writing_to(target if isinstance(target, Catalog) else os.path.expanduser(target)) as tx:
        elements = tuple(_with_node(tx, element) for element in _elements(adata))
        options = prefix_of(group), action, join_code(join), append_dim, sample
        with tx._rebinding(() if append_dim else None), hinting(_SPELLINGS):
            _core.import_anndata(tx._txn(), elements, *options, notes)
        with tx._finishing():  # a warning may be raised
            for note in notes:
                warnings.warn(note, stacklevel=2)


def _key(tx: Catalog, choice: Any) -> tuple[Any, ...]:
    if choice is None or isinstance(choice, slice):
        return () if choice is None else _operands.subscript(choice)[0]
    if not isinstance(choice, Lazy):
        is_nullable_mask = str(getattr(choice, "dtype", "")) == "boolean"
        choice = choice.to_numpy(bool, na_value=False) if is_nullable_mask else np.asarray(choice)
        choice = choice if choice.size or choice.dtype == bool else choice.astype(np.intp)
    if len(choice.shape) > 1:
        raise ShapeError(f"cells or genes are chosen by a vector, not by the shape {choice.shape}")
    return (_operands.as_node(tx, tx._txn(), choice),)


def _only(names: list[str], only: str | Iterable[str]) -> list[str]:
    """With the indexes, which any part needs."""
    chosen = {"obs", "var"}
    for part in [only] if isinstance(only, str) else only:
        if not (found := [name for name in names if f"{name}/".startswith(prefix_of(part))]):
            raise NotFoundError(f"the dataset has no part '{part}'")
        chosen.update(found)
    chosen |= {"raw/var"} if "raw/X" in chosen else set()
    return [name for name in names if name in chosen]


def _drop_unused_categories(parts: dict[str, Any]) -> None:
    """And their colours. AnnData does it for any view, here one of all but the matrices."""
    plain = {name: parts[name] for name in ("obs", "var", "uns")}
    frames = {
        name: {key: x for key, x in parts[name].items() if isinstance(x, pd.DataFrame)}
        for name in ("obsm", "varm")
    }
    with warnings.catch_warnings(action="ignore"):
        view = anndata.AnnData(**plain, **frames)[:, :].copy()
    parts |= {name: getattr(view, name) for name in plain}
    for name in frames:
        parts[name] |= getattr(view, name)


def read(
    source: Path | Catalog,
    obs: Any = None,
    var: Any = None,
    *,
    only: str | Iterable[str] | None = None,
    group: str | None = None,
    at: str | None = None,
) -> anndata.AnnData:
    """A dataset, or some of its cells and genes, as an AnnData in memory. No more is read.

    `obs` and `var` are each a mask, names, positions or a slice, and may be tensors. `only` names
    the parts to read, such as ["X", "obs", "obsm/X_pca"]. `at` is a snapshot.
    """
    with contextlib.ExitStack() as stack:
        if not isinstance(source, Catalog):
            source = stack.enter_context(Store(os.path.expanduser(source), "r"))
        if isinstance(source, Store):
            source = stack.enter_context(source.read(at))
        elif at is not None:
            raise InvalidError("a transaction has its own version, so `at` cannot be given")
        txn, prefix = source._txn(), prefix_of(group)
        names = [name[len(prefix) :] for name in _core.names(txn) if name.startswith(prefix)]
        if not names:
            raise NotFoundError(
                f"{source._shown} has no tensors" + f" in '{prefix}'" * bool(prefix)
            )
        names = names if only is None else _only(names, only)
        tensors = tuple((name, _core.ref(txn, prefix + name)) for name in names)
        tree = Tree(_core.export_anndata(txn, tensors, _key(source, obs), _key(source, var)))
        names = ["X", "obs", "var", "uns", "raw", *_MAPPINGS]
        parts = {name: tree[name] for name in names if name in tree}
    if obs is not None or var is not None:
        _drop_unused_categories(parts)
    return anndata.AnnData(**parts)
