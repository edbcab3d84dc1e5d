"""Makes `x[key] += y` one transaction, so that no concurrent update is lost.

Python runs it as three calls: `part = x[key]`, `part += y` and `x[key] = part`. The second notes on
its result what it did. The third must not act on that note when a program makes the same calls in
statements of its own, since `part` is then a value like any other. Only the caller's code tells.
"""

import dis
import sys

WRITTEN = ()  # the note of an operator that has written to the store; any other is (function, y)

_SWAP = dis.opmap["SWAP"]


def is_under_way() -> bool:
    """For `__setitem__`: only an augmented assignment reorders its stack just before the store."""
    frame = sys._getframe(1).f_back
    return frame is not None and frame.f_code.co_code[frame.f_lasti - 2] == _SWAP
