"""Dense and sparse tensors in one file, under transactions, with lazy expressions.

    with tensordb.open("x.tdb") as db:
        db["a"] = numpy.arange(12).reshape(3, 4)
        print(db["a"][1:].sum(axis=0).compute())

Every function of the language is also a function of this module, such as `tensordb.softmax`.
"""

import importlib
from typing import Any

from . import _core, _functions
from ._attributes import Attributes
from ._batches import Batches
from ._catalog import Snapshot
from ._differences import Description, Difference
from ._errors import (
    AssertError,
    AxisError,
    BoundsError,
    BusyError,
    CorruptError,
    DTypeError,
    Error,
    ExistsError,
    FormatError,
    InvalidError,
    LimitError,
    MissingFileError,
    MisuseError,
    NoFunctionError,
    NotFoundError,
    OutOfMemoryError,
    ParseError,
    RangeError,
    ReadOnlyError,
    ShapeError,
    StaleError,
    StorageError,
)
from ._groups import Groups
from ._several import compute
from ._store import Store, StoreInfo, compact, open
from ._tensor import Tensor
from ._transaction import Transaction

__version__ = _core.VERSION
__all__ = [
    "AssertError",
    "Attributes",
    "AxisError",
    "Batches",
    "BoundsError",
    "BusyError",
    "CorruptError",
    "DTypeError",
    "Description",
    "Difference",
    "Error",
    "ExistsError",
    "FormatError",
    "Groups",
    "InvalidError",
    "LimitError",
    "MissingFileError",
    "MisuseError",
    "NoFunctionError",
    "NotFoundError",
    "OutOfMemoryError",
    "ParseError",
    "RangeError",
    "ReadOnlyError",
    "ShapeError",
    "Snapshot",
    "StaleError",
    "StorageError",
    "Store",
    "StoreInfo",
    "Tensor",
    "Transaction",
    "compact",
    "compute",
    "open",
]

for _name in __all__:
    globals()[_name].__module__ = __name__


def __getattr__(name: str) -> Any:
    if name in ("anndata", "array_api", "dask", "xarray"):
        return importlib.import_module(f".{name}", __name__)
    if name in _functions.SIGNATURES:
        return _functions.function(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_functions.SIGNATURES, "anndata", "array_api", "dask", "xarray"})
