"""What NumPy says an operation gives, with the differences that docs/operations.md lists."""

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def kind(dtype):
    """NumPy's letter, with "f" for bfloat16 too."""
    return "f" if dtype == BFLOAT16 else dtype.kind


def is_inexact(dtype):
    return kind(dtype) in "fc"


def widest(x):
    """Floats as float64 or complex128, and anything else as it is."""
    return x.astype({"f": "f8", "c": "c16"}.get(kind(x.dtype), x.dtype))


def _with_bfloat16_as(dtype, operands):
    return [x.astype(dtype) if getattr(x, "dtype", None) == BFLOAT16 else x for x in operands]


def apply(function, *operands):
    """Call a NumPy function, letting bfloat16 promote as float16 does."""
    dtypes = [x.dtype for x in operands if hasattr(x, "dtype")]
    if BFLOAT16 not in dtypes:
        return np.asarray(function(*operands))
    result = np.asarray(function(*_with_bfloat16_as("f4", operands)))
    if np.float16 in dtypes:
        return result
    stays_half = np.asarray(function(*_with_bfloat16_as("f2", operands))).dtype == np.float16
    return result.astype(BFLOAT16) if stays_half else result


def accumulate(function, *operands):
    """The same for a function that sums: floats are summed in float64."""
    dtype = apply(function, *operands).dtype
    if not is_inexact(dtype):
        return apply(function, *operands)
    return np.asarray(function(*map(widest, operands))).astype(dtype)


def astype(x, dtype):
    """A float saturates into an integer, and NaN gives 0."""
    if x.dtype == BFLOAT16:
        x = x.astype("f4")
    if x.dtype.kind == "c" and kind(dtype) not in "bc":
        x = x.real
    if dtype == BFLOAT16:
        return _to_bfloat16(x)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    exact = np.where(np.isnan(x), 0, x).astype(np.longdouble)
    return np.asarray(np.clip(exact, limits.min, limits.max)).astype(dtype)


def _to_bfloat16(x):
    """ml_dtypes rounds twice, by way of float32."""
    fraction, exponent = np.frexp(x.astype("f8"))
    rounded = np.ldexp(np.rint(fraction * 256) / 256, exponent)
    return np.where(exponent < -125, x.astype("f8"), rounded).astype(BFLOAT16)


def can_store(x, dtype):
    """Whether storing changes no value, but for rounding a float."""
    stored = astype(x, dtype)
    if kind(x.dtype) == "c" and kind(dtype) != "c":
        return not x.imag.any() and can_store(x.real, dtype)
    if is_inexact(x.dtype) and is_inexact(dtype):
        before, after = widest(x).astype("c16"), widest(stored).astype("c16")
        return all(
            np.array_equal(np.isinf(part(before)), np.isinf(part(after)))
            for part in (np.real, np.imag)
        )
    return np.array_equal(widest(x).astype(np.clongdouble), widest(stored).astype(np.clongdouble))


def argtopk(x, k, axis, largest=True):
    """Best first, NaN above all, and ties to the lowest index."""
    if not largest:
        return np.take(np.argsort(widest(x), axis, kind="stable"), np.arange(k), axis)
    backwards = np.argsort(np.flip(widest(x), axis), axis, kind="stable")
    return np.take(x.shape[axis] - 1 - np.flip(backwards, axis), np.arange(k), axis)


def special_values(dtype):
    """Extremes, and for floats also NaN, infinities, -0.0 and a subnormal number."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, 0], dtype)
    limits = ml_dtypes.finfo(dtype)
    extremes = [float(limits.max), -float(limits.max), float(limits.smallest_subnormal)]
    reals = [np.nan, np.inf, -np.inf, -0.0, *extremes]
    if dtype.kind == "f" or dtype == BFLOAT16:
        return np.array(reals, dtype)
    return np.array([complex(x, 1) for x in reals] + [complex(1, x) for x in reals], dtype)


def parts(x):
    """As real float64 numbers, with one more axis if they were complex."""
    x = widest(x)
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


def sizes_of(x):
    """Magnitudes as float64, with NaN for those that are not finite."""
    sizes = np.abs(x.astype("c16" if x.dtype.kind == "c" else "f8"))
    return np.where(np.isfinite(sizes), sizes, np.nan)


def scale_of_moment(name, result, x, mean_of):
    """For a mean, variance or deviation. `mean_of` averages each cell's own terms, without NaN.

    A sound method gets a deviation to within the rounding of its terms, so the error of a
    variance is that times the deviation, and not that of their squares."""
    if name.endswith("mean"):
        return np.nan_to_num(mean_of(sizes_of(x)))
    size = np.sqrt(mean_of(sizes_of(x) ** 2))
    if name.endswith("var"):
        size = size * (np.sqrt(sizes_of(result)) + size * 64 * np.finfo("f8").eps)
    return np.nan_to_num(size)


def scale_of_quantile(result, x, axis):
    """The larger of the two values that each lies between. `result` has kept its axes."""
    below = np.max(x, axis, where=x <= result, initial=-np.inf, keepdims=True)
    above = np.min(x, axis, where=x >= result, initial=np.inf, keepdims=True)
    return np.nan_to_num(np.fmax(sizes_of(below), sizes_of(above)))


def mismatches(got, expected, ulps=0, scale=None):
    """Where two arrays of one dtype differ. With no `ulps`, the signs of zeros must agree too.

    Each cell's unit in the last place is that of its expected value. Where sums cancel, `scale`
    has the size of each cell's own terms instead.
    """
    if not is_inexact(got.dtype):
        return got != expected
    a, b = parts(got), parts(expected)
    wrong = (a != b) if ulps else (a != b) | (np.signbit(a) != np.signbit(b))
    wrong &= ~(np.isnan(a) & np.isnan(b))
    if ulps:
        limits = ml_dtypes.finfo(got.dtype)
        if scale is None:
            scale = np.abs(np.where(np.isfinite(b), b, 0))
            scale = scale.max(-1) if got.dtype.kind == "c" else scale
        unit = np.ldexp(float(limits.eps), np.frexp(scale)[1] - 1) * (scale > 0)
        unit = np.maximum(unit, float(limits.smallest_subnormal))
        wrong &= ~(np.abs(a - b) <= ulps * (unit[..., None] if got.dtype.kind == "c" else unit))
    return wrong.any(-1) if got.dtype.kind == "c" else wrong


def assert_agrees(got, expected, ulps=0, scale=None, inputs=()):
    expected = np.asarray(expected)
    form = (got.shape, got.dtype), (expected.shape, expected.dtype)
    assert form[0] == form[1], f"got {form[0]}, expected {form[1]}"
    if got.tobytes() == expected.tobytes():
        return
    with np.errstate(all="ignore"):
        wrong = mismatches(got, expected, ulps, scale)
    given = [np.broadcast_to(x, got.shape)[wrong][:4] for x in inputs]
    assert not wrong.any(), f"got {got[wrong][:4]}, expected {expected[wrong][:4]} {given or ''}"
