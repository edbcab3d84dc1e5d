"""One exception for each status of the library. Each is also the built-in one that it resembles."""


class Error(Exception):
    """The base of every exception that tensordb raises."""

    detail = 0  # the library's tdb_detail

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would put the message in quotes

    def __reduce__(self) -> tuple[object, ...]:
        """Without it, Dask's tblib calls a __new__ that some of the mixed classes refuse."""
        return type(self), self.args, self.__dict__


class InvalidError(Error, ValueError):
    """An argument has a value that makes no sense."""


class NotFoundError(Error, KeyError):
    """There is no such tensor, attribute, snapshot or function."""


class MissingFileError(NotFoundError, FileNotFoundError):
    """There is no such file."""


class NoFunctionError(NotFoundError):
    """The language has no such function."""


class ExistsError(Error, ValueError, FileExistsError):
    """The name is taken."""


class ShapeError(Error, ValueError):
    """Shapes or axes do not fit together."""


class AxisError(ShapeError, IndexError):
    """An axis is out of range."""


class DTypeError(Error, TypeError):
    """The operation is not defined for this dtype or kind of argument."""


class BoundsError(Error, IndexError):
    """An index is out of range."""


class RangeError(Error, OverflowError, ValueError):
    """A value does not fit the dtype that must hold it."""


class ParseError(Error, SyntaxError, ValueError):
    """Text is not in the language."""


class AssertError(Error, AssertionError):
    """An assert statement failed."""


class StaleError(Error, RuntimeError):
    """A pickled value's version is gone, or a view's tensor has shrunk."""


class ReadOnlyError(Error, PermissionError, ValueError):
    """A write to a read-only store or transaction."""


class MisuseError(Error, RuntimeError, ValueError):
    """A store or transaction was used after its end, or a write was begun inside another."""


class BusyError(Error, TimeoutError):
    """Another user holds the store."""


class LimitError(Error, ValueError):
    """A documented limit was passed."""


class FormatError(Error, OSError, ValueError):
    """A file is not what it should be."""


class CorruptError(Error, OSError):
    """The store is damaged."""


class NoArithmeticError(DTypeError):
    """Text was given where only numbers will do."""


class OutOfMemoryError(Error, MemoryError):
    """There is not enough memory."""


class StorageError(Error, OSError):
    """The disk is full, or reading or writing it failed."""


BY_STATUS = (
    Error,
    InvalidError,
    NotFoundError,
    ExistsError,
    ShapeError,
    DTypeError,
    BoundsError,
    RangeError,
    ParseError,
    AssertError,
    StaleError,
    ReadOnlyError,
    MisuseError,
    BusyError,
    Error,  # canceled: what the callback raised takes its place
    LimitError,
    FormatError,
    CorruptError,
    OutOfMemoryError,
    StorageError,
    StorageError,
)
BY_DETAIL = {4: NoFunctionError, 6: AxisError, 7: NoArithmeticError}
OTHER_UNITS = 25  # of tdb_detail


def exception_for(status: int, detail: int, message: bytes) -> Error:
    kind = BY_DETAIL.get(detail, BY_STATUS[status if status < len(BY_STATUS) else 0])
    error = kind(message.decode(errors="replace"))
    error.detail = detail
    return error
