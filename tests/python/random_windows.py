"""Steps of the random expressions: rolling, scans, and the functions that move cells."""

import math

import numpy as np
import oracle
from numpy.lib.stride_tricks import sliding_window_view
from oracle import accumulate, apply, is_inexact, kind
from random_expressions import (
    Term,
    as_moment,
    is_finite,
    is_moderate,
    is_tame,
    need,
    term,
    with_plain_zeros,
)

EXACT = "sum min max argmin argmax".split()
ROUNDED = "mean var std prod median quantile".split()
COUNTS = "count count_nonzero any all".split()


def windows_of(x, lengths, center, outside):
    """The window of each cell, flattened along a last axis. `lengths` is by axis."""
    shape = [lengths.get(axis, 1) for axis in range(x.ndim)]
    before = [n // 2 if center else n - 1 for n in shape]
    padded = np.pad(x, [(b, n - 1 - b) for b, n in zip(before, shape)], constant_values=outside)
    if not x.size:
        return np.empty((*x.shape, math.prod(shape)), x.dtype)
    return sliding_window_view(padded, shape).reshape(*x.shape, -1)


def rolled(name, x, lengths, center=False, min_periods=None, **options):
    """A rolling reduction of real numbers, as float64, from NumPy's of each window."""
    cells = windows_of(x.astype("f8"), lengths, center, np.nan)
    inside = windows_of(np.ones(x.shape, bool), lengths, center, False)
    missing, base = np.isnan(cells), name.removeprefix("nan")
    counted = inside & ~missing if name != base or name == "count" else inside
    count = counted.sum(-1)
    if base in COUNTS:
        true = (counted & ((cells != 0) | (name == "count"))).sum(-1)
        value = {"any": true > 0, "all": true == count}.get(name, true)
    elif base.startswith("arg"):
        keys = np.where(counted, cells * (1 if "max" in base else -1), -np.inf)
        best = counted & ((keys == keys.max(-1, keepdims=True)) | missing)
        value = np.where(count, best.argmax(-1), np.nan)
    else:
        value = getattr(np, "nan" + base)(cells, axis=-1, **options) if x.size else count
        value = np.where((counted & missing).any(-1), np.nan, value)
    enough = count >= (cells.shape[-1] if min_periods is None else min_periods)
    return enough & value if name in ("any", "all") else np.where(enough, value, np.nan)


def rolled_dtype(name, dtype):
    if name in ("any", "all"):
        return np.dtype(bool)
    return dtype if is_inexact(dtype) and name not in COUNTS and "arg" not in name else "f8"


def rolling(b, x):
    r, value = b.r, x.value
    need(value.ndim and kind(value.dtype) != "c")
    axes = r.sample(range(value.ndim), min(value.ndim, r.choice([1, 1, 1, 2, 3])))
    lengths = {a: r.choice([1, 2, 3, 4, r.randint(1, 2 * value.shape[a] + 2)]) for a in axes}
    cells = math.prod(lengths.values())
    need(cells * value.size <= 200_000)
    center, least = r.random() < 0.4, r.choice([None, 0, 1, 1, r.randint(1, cells)])
    base = r.choice(EXACT + ROUNDED + COUNTS)
    name = base if base in COUNTS else r.choice(["", "nan"]) + base
    options = {"q": r.choice([0, 0.25, 0.9, 1])} if base == "quantile" else {}
    if base in ("sum", "prod"):
        need(is_tame(value) and (base == "sum" or cells < 100))
    if base in ROUNDED:
        need(is_moderate(value) and (base in ("mean", "prod") or not np.isinf(value).any()))
    arguments = ", ".join(map(str, options.values()))
    text = (
        f"{x.text}.rolling({tuple(lengths.values())}, axis={tuple(axes)}, min_periods={least}, "
        f"center={center}).{name}({arguments})"
    )
    exact = rolled(name, value, lengths, center, least, **options)
    result = Term(text, oracle.astype(exact, np.dtype(rolled_dtype(name, value.dtype))), x.sparse)
    if base in ("mean", "var", "std"):
        return as_moment(name, result, x, lambda v: rolled("nanmean", v, lengths, center, 0))
    if base in ("median", "quantile"):
        windows = windows_of(value.astype("f8"), lengths, center, np.nan)
        result.scale = oracle.scale_of_quantile(exact[..., None], windows, -1)[..., 0]
    result.ulps = 64 * (base in ROUNDED)
    return with_plain_zeros(result)


def sliding(b, x):
    axes = tuple(b.axis(x) for _ in range(b.r.choice([1, 1, 2])))
    lengths = tuple(b.r.randint(0, min(x.value.shape[a] + 1, b.r.choice([3, 30]))) for a in axes)
    view = b.call("sliding_window_view", x, lengths, axes, function=sliding_window_view)
    name = b.r.choice([None, None, "sum", "nansum", "max", "nanmin", "argmax", "count_nonzero"])
    if not name:
        return view
    if b.r.random() < 0.2:
        need(x.value.dtype.kind == "f" and is_tame(x.value) and not np.isinf(x.value).any())
        need(view.value.size)
        return with_plain_zeros(b.reduction(b.r.choice(["median", "nanmedian"]), view, -1))
    need(kind(x.value.dtype) != "c" and (not is_inexact(x.value.dtype) or is_tame(x.value)))
    over = -1 if name == "argmax" else tuple(range(-len(axes), 0))
    return with_plain_zeros(b.reduction(name, view, over, accumulate))


def scan(b, x):
    name = b.r.choice(["cumprod", "nancumsum", "nancumprod"])
    axis = b.r.choice([None, b.axis(x), b.axis(x)])
    if is_inexact(x.value.dtype):
        need(is_tame(x.value) and (kind(x.value.dtype) != "c" or "sum" in name))

    def function(value, _):
        return accumulate(lambda wide: getattr(np, name)(wide, axis), value)

    return with_plain_zeros(b.call(name, x, axis, function=function))


def filled(name, x, axis, limit):
    if name == "bfill":
        return np.flip(filled("ffill", np.flip(x, axis), axis, limit), axis)
    places = np.indices(x.shape)[axis]
    last = np.maximum.accumulate(np.where(np.isnan(x), -1, places), axis)
    reached = (last >= 0) & (places - last <= (np.inf if limit is None else limit))
    return np.take_along_axis(x, np.where(reached, last, places), axis)


def fill(b, x):
    name, axis, limit = b.r.choice(["ffill", "bfill"]), b.axis(x), b.r.choice([None, 0, 1, 2, 20])
    need(kind(x.value.dtype) != "c")
    result = b.call(name, x, axis, limit, function=lambda *given: filled(name, *given))
    return with_plain_zeros(result) if x.sparse else result


def pad(b, x):
    need(x.value.ndim and x.value.size)
    mode = b.r.choice(["constant", "constant", "edge", "reflect", "symmetric", "wrap"])
    widths = [[b.r.choice([0, 0, 1, 2, 2 * n + 3]) for _ in "ab"] for n in x.value.shape]
    need(math.prod(n + sum(pair) for n, pair in zip(x.value.shape, widths)) <= 20_000)
    values = b.r.choice([None, 1, (0, 1)]) if mode == "constant" else None
    options = {} if values is None else {"constant_values": values}
    text = f"pad({x.text}, {widths}, '{mode}', {values})"
    result = term(text, lambda: np.pad(x.value, widths, mode, **options), x)
    return with_plain_zeros(result) if x.sparse else result


def roll(b, x):
    need(x.value.ndim)
    axis = b.r.choice([None, b.axis(x), (b.axis(x), b.axis(x))])
    return b.call("roll", x, b.r.choice([0, 1, -2, 1000, (1, -3)]), axis)


def shift(b, x):
    axis, periods = b.axis(x), b.r.choice([0, 1, -1, 3, -7, 1000])
    value = np.roll(x.value, periods, axis)
    np.moveaxis(value, axis, 0)[slice(periods) if periods >= 0 else slice(periods, None)] = 1
    result = Term(f"shift({x.text}, {periods}, {axis}, True)", value, x.sparse)
    return with_plain_zeros(result) if x.sparse else result


def repeat(b, x):
    axis = b.r.choice([None, b.axis(x), b.axis(x)])
    length = x.value.size if axis is None else x.value.shape[axis]
    counts = b.literal(b.generator.integers(0, 4, b.r.choice([(), (length,)])))
    text = f"repeat({x.text}, {counts.text}, {axis})"
    return term(text, lambda: np.repeat(x.value, counts.value, axis), x)


def delete(b, x):
    axis = b.axis(x)
    length = x.value.shape[axis]
    if b.r.random() < 0.3:
        which = b.literal(b.generator.random(length) < 0.3)
    else:
        which = b.positions(length, b.r.choice([(), (0,), (3,), (40,)]))
    indices = which.value if which.value.dtype == bool else which.value.astype("i8")
    text = f"delete({x.text}, {which.text}, {axis})"
    return term(text, lambda: np.delete(x.value, indices, axis), x)


def triangle(b, x):
    need(x.value.ndim)
    result = b.call(b.r.choice(["tril", "triu"]), x, b.r.randint(-3, 3))
    return with_plain_zeros(result) if x.sparse else result


def diff(b, x):
    axis, n = b.axis(x), b.r.choice([0, 1, 1, 2, 4])
    need(x.value.dtype != oracle.BFLOAT16)
    ends = b.r.choice([{}, {}, {"prepend": x}, {"append": x}])
    text = ", ".join([x.text, str(n), str(axis), *(f"{end}={x.text}" for end in ends)])
    arrays = dict.fromkeys(ends, x.value)
    return term(f"diff({text})", lambda: apply(lambda v: np.diff(v, n, axis, **arrays), x.value), x)


def gradient(b, x):
    axis, order = b.axis(x), b.r.choice([1, 2])
    need(x.value.dtype.kind in "iuf" and x.value.dtype != "f2")
    need(is_moderate(x.value) and is_finite(x.value) and 2 < x.value.shape[axis] <= 200)
    places = b.generator.choice([0.5, 1, 2], x.value.shape[axis]).cumsum().tolist()
    spacing = b.r.choice([1, 0.5, places])
    value = np.gradient(x.value, spacing, axis=axis, edge_order=order)
    text = f"gradient({x.text}, {spacing}, axis={axis}, edge_order={order})"
    middles = np.arange(len(places)).clip(1, len(places) - 2)
    terms = sum(oracle.sizes_of(x.value).take(middles + step, axis) for step in (-1, 0, 1))
    return Term(text, value, x.sparse, 16, terms)


def meshgrid(b, x):
    need(x.value.size <= 200)
    indexing, is_open, which = b.r.choice(["xy", "ij"]), b.r.random() < 0.5, b.r.randrange(2)
    text = f"meshgrid({x.text}, [1, 2, 3], indexing='{indexing}', sparse={is_open})[{which}]"
    grids = np.meshgrid(x.value, [1, 2, 3], indexing=indexing, sparse=is_open)
    return Term(text, grids[which], x.sparse)


STEPS = [rolling, rolling, rolling, sliding, scan, fill, pad, roll, shift, repeat, delete]
STEPS += [triangle, diff, gradient, meshgrid]
