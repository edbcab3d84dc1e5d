"""Dates, which are numbers with CF units."""

from __future__ import annotations

from typing import Any

from . import _functions
from ._errors import NotFoundError
from ._lazy import Lazy

_FIELDS = """year month day hour minute second dayofyear dayofweek quarter days_in_month
    season""".split()


class DateFields:
    """`year`, `month`, `season` and the other parts of a tensor's dates, each as a tensor."""

    __slots__ = ("_dates",)

    def __init__(self, dates: Lazy) -> None:
        self._dates = dates

    def __getattr__(self, field: str) -> Any:
        if field.startswith("_"):
            raise AttributeError(field)
        try:
            return _functions.call("time_field", self._dates, field)
        except NotFoundError as error:
            raise AttributeError(str(error)) from None

    def __dir__(self) -> list[str]:
        return _FIELDS
