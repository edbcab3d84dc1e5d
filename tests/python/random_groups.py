"""Steps of the random expressions: groupby, coarsen, count, bincount and histogram."""

from functools import partial

import numpy as np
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

COUNTS = "count count_nonzero any all".split()


def count(x, axis=None):
    return np.count_nonzero(~np.isnan(x), axis)


def choose_reduction(b, x):
    """Its name, and NumPy's function of lanes along the last axis."""
    name = b.r.choice(
        [*COUNTS, *"sum sum nansum prod min max nanmin nanmax mean nanmean var nanstd".split()]
    )
    evaluate = apply
    if name in ("sum", "nansum", "prod"):
        need(not is_inexact(x.value.dtype) or (is_tame(x.value) and name != "prod"))
        evaluate = accumulate
    elif name.endswith(("min", "max")):
        need(kind(x.value.dtype) != "c" or not np.isnan(x.value).any())
    elif name not in COUNTS:
        need(is_moderate(x.value) and (is_finite(x.value) or kind(x.value.dtype) != "c"))
        need(not name.startswith("nan") or not np.isinf(x.value).any())
        evaluate = accumulate
    function = count if name == "count" else getattr(np, name)
    return name, lambda lanes: evaluate(lambda v: function(v, axis=-1), lanes)


def reduced(text, name, x, compute, reduce):
    """`compute(values, reduce)` reduces each group, and puts it in its place."""
    result = term(text, lambda: compute(x.value, reduce), x)
    if not name.endswith(("mean", "var", "std")):
        return with_plain_zeros(result)
    return as_moment(name, result, x, lambda terms: compute(terms, partial(np.nanmean, axis=-1)))


def by_codes(value, axes, codes, groups, reduce):
    """`codes` has the lengths of `axes`. The groups come last."""
    lanes = np.moveaxis(value, axes, range(-len(axes), 0))
    lanes = lanes.reshape(*lanes.shape[: -len(axes)], codes.size)
    like = reduce(np.ones((*lanes.shape[:-1], 1), value.dtype))
    result = np.zeros((*like.shape, groups), like.dtype)
    for group in np.unique(codes[codes >= 0]):
        result[..., group] = reduce(lanes[..., codes.ravel() == group])
    return result


def draw_labels(b, shape):
    """A term, the place of each of its cells among the distinct labels, and how many those are."""
    labels = b.generator.integers(0, b.r.choice([1, 2, 5, 40]), shape) * b.r.choice(
        [1, 1, 3, 10**9]
    )
    if b.r.random() < 0.3:
        labels = np.sort(labels, axis=None).reshape(shape)
    if b.r.random() < 0.4:
        labels = np.where(b.generator.random(shape) < 0.2, np.nan, labels / b.r.choice([1, -4]))
    present = np.unique(labels[~np.isnan(labels)])
    codes = np.where(np.isnan(labels), -1, np.searchsorted(present, labels))
    return b.literal(labels), codes, len(present)


def draw_axes(b, x):
    need(x.value.ndim)
    return b.r.sample(range(x.value.ndim), min(x.value.ndim, b.r.choice([1, 1, 2, 3])))


def groupby(b, x):
    axes = draw_axes(b, x)
    shape = [x.value.shape[axis] for axis in axes]
    labels, codes, groups = draw_labels(b, shape)
    name, reduce = choose_reduction(b, x)
    text, lengths = labels.text, [groups]
    if b.r.random() < 0.25:
        more, minor, minor_groups = draw_labels(b, shape)
        lengths.append(minor_groups)
        codes = np.where((codes < 0) | (minor < 0), -1, codes * lengths[1] + minor)
        text, groups = f"({text}, {more.text})", groups * lengths[1]

    def compute(values, reduce):
        result = by_codes(values, axes, codes, groups, reduce)
        empty = ~np.isin(np.arange(groups), codes)
        if empty.any() and name not in COUNTS:
            result = apply(np.where, empty, np.nan, result)
        elif name == "all":
            result |= empty
        result = result.reshape(*result.shape[:-1], *lengths)
        return np.moveaxis(
            result, range(-len(lengths), 0), range(min(axes), min(axes) + len(lengths))
        )

    need(x.value.size * len(lengths) * groups < 10**6)
    # The names of the groups' axes would clash with those of another groupby.
    text = f"drop_labels({x.text}.groupby({text}, axis={axes}).{name}())"
    return reduced(text, name, x, compute, reduce)


def anomaly(b, x):
    axes = draw_axes(b, x)
    need(kind(x.value.dtype) in "if" and x.value.size)
    labels, codes, groups = draw_labels(b, [x.value.shape[axis] for axis in axes])
    need(groups)
    highest = by_codes(x.value, axes, codes, groups, lambda v: apply(lambda w: w.max(-1), v))
    spread = highest[..., codes]
    if (codes < 0).any():
        spread = apply(np.where, codes < 0, np.nan, spread)
    spread = np.moveaxis(spread, range(-len(axes), 0), axes)
    grouped = f"{x.text}.groupby({labels.text}, axis={axes})"
    text = f"({grouped} - {grouped}.max())"
    return with_plain_zeros(term(text, lambda: apply(np.subtract, x.value, spread)))


def coarsen(b, x):
    axes = sorted(draw_axes(b, x))
    need(x.value.size < 3000)
    widths = [b.r.choice([1, 2, 3, 4, 17]) for _ in axes]
    boundary = b.r.choice(["trim", "pad"])
    name, reduce = choose_reduction(b, x)
    blocks = [np.arange(x.value.shape[axis]) // width for axis, width in zip(axes, widths)]
    lengths = [(len(k) + (boundary == "pad") * (w - 1)) // w for k, w in zip(blocks, widths)]
    codes = np.zeros((), int)
    for block, length in zip(blocks, lengths):
        codes = np.where(block < length, codes[..., None] * length + block, -(10**9))
    need(0 < np.prod(lengths) < 300)

    def compute(values, reduce):
        result = by_codes(values, axes, codes, np.prod(lengths), reduce)
        return np.moveaxis(result.reshape(*result.shape[:-1], *lengths), range(-len(axes), 0), axes)

    text = f"{x.text}.coarsen({widths}, axis={axes}, boundary='{boundary}').{name}()"
    return reduced(text, name, x, compute, reduce)


def best_place(b, x):
    axes = sorted(draw_axes(b, x))
    need(kind(x.value.dtype) != "c" and x.value.size)
    labels, codes, groups = draw_labels(b, [x.value.shape[axis] for axis in axes])
    name = b.r.choice(["argmin", "argmax"])
    ranks = by_codes(x.value, axes, codes, groups, lambda v: getattr(np, name)(v, -1))
    for group in range(groups):
        ranks[..., group] = np.flatnonzero(codes == group)[ranks[..., group]]
    text = f"drop_labels({x.text}.groupby({labels.text}, axis={axes}).{name}())"
    return Term(text, np.moveaxis(ranks, -1, axes[0]))


def present(b, x):
    axis = b.r.choice([None, b.axes(x)])
    return term(f"count({x.text}, axis={axis})", lambda: count(x.value, axis), x)


def bincount(b, x):
    need(kind(x.value.dtype) in "bi" and x.value.size and x.value.max() < 1000)
    least = b.r.choice([0, 9])
    text = f"bincount(flatten({x.text}), minlength={least})"
    return term(text, lambda: np.bincount(x.value.ravel(), minlength=least))


def histogram(b, x):
    need(x.value.dtype in ("f4", "f8", "i2", "i4") and is_moderate(x.value))
    options = b.r.choice([{"bins": 7, "range": (-2, 2.5)}, {"bins": [-1, 0, 0, 0.5, 3]}])
    counts, _ = np.histogram(x.value, **options)
    given = ", ".join(f"{key}={value}" for key, value in options.items())
    return Term(f"histogram({x.text}, {given})[0]", counts)


STEPS = [groupby, groupby, anomaly, coarsen, best_place, present, bincount, histogram]
