"""What only the code that calls a tensor can tell, since no protocol does.

This is the one module that looks at frames. Each function is called by the method that it names.
"""

import dis
import sys

_STORES = {dis.opmap[name] for name in ("STORE_SUBSCR", "STORE_SLICE") if name in dis.opmap}
_SWAP = dis.opmap["SWAP"]
_COUNTS_ALL_REFERENCES = sys.version_info < (3, 14)


def is_xarray() -> bool:
    """For a property: whether xarray is reading it."""
    frame = sys._getframe(1).f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("xarray.")


def is_numpy_or_scipy() -> bool:
    """For `__array__`: whether one of their functions is calling, perhaps through xarray."""
    frame = sys._getframe(1).f_back
    while frame and frame.f_globals.get("__name__", "").startswith(("xarray.", "tensordb.")):
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "") if frame else ""
    return module.startswith(("numpy.", "scipy.")) and not module.startswith("numpy.testing")


def is_scipy_product() -> bool:
    """For `__array__`: whether `scipy_matrix @ tensor` is asking. SciPy has no protocol for leaving
    a product to its other operand. It does so only for one that converts to a single object."""
    frame = sys._getframe(1).f_back
    while frame and frame.f_globals.get("__name__", "").startswith("scipy.sparse."):
        if frame.f_code.co_name != "_matmul_dispatch":
            return frame.f_code.co_name == "__matmul__"
        frame = frame.f_back
    return False


def is_augmented_assignment() -> bool:
    """For `__setitem__`: only `x[key] += y` reorders its stack just before the store."""
    frame = sys._getframe(1).f_back
    return frame is not None and frame.f_code.co_code[frame.f_lasti - 2] == _SWAP


def assigns_to_temporary(references: int) -> bool:
    """For `__setitem__`, with `sys.getrefcount(self)`: whether the statement is like `f(x)[0] = 1`.
    Then only the caller's stack, `self` and that argument refer to the tensor."""
    frame = sys._getframe(1).f_back
    is_statement = frame is not None and frame.f_code.co_code[frame.f_lasti] in _STORES
    return _COUNTS_ALL_REFERENCES and is_statement and references <= 3
