"""Steps of the random expressions: sorting, quantiles, ranks and sets."""

import numpy as np
import oracle
import scipy.stats
from oracle import is_inexact, kind, widest
from random_expressions import Term, is_finite, is_moderate, need, term, with_plain_zeros

PICKING = "lower higher nearest inverted_cdf closest_observation".split()
INTERPOLATING = """linear midpoint averaged_inverted_cdf interpolated_inverted_cdf hazen weibull
    median_unbiased normal_unbiased""".split()


def real(x):
    need(kind(x.value.dtype) != "c" and not x.ulps)
    return widest(x.value)


def sort(build, x):
    values, axis, descending = real(x), build.axis(x), build.r.random() < 0.5
    if descending:
        values = -values if is_inexact(values.dtype) else ~values
    order, text = np.argsort(values, axis, stable=True), f"sort({x.text}, {axis}, {descending})"
    if build.r.random() < 0.5:
        return Term("arg" + text, order)
    return with_plain_zeros(Term(text, np.take_along_axis(x.value, order, axis), x.sparse))


def quantile(build, x):
    r, values, dtype = build.r, real(x), x.value.dtype
    need(values.size)
    name = r.choice(["", "nan"]) + r.choice(["median", "quantile", "percentile"])
    options = {"axis": r.choice([None, build.axis(x), build.axes(x) or None])}
    options["keepdims"] = r.random() < 0.5
    if "median" not in name:
        q = np.array(r.choices(range(9), k=3)) * (12.5 if "percent" in name else 0.125)
        options["q"] = r.choice([q.tolist(), q[0].item()])
        options["method"] = r.choice(r.choice([PICKING, INTERPOLATING]))
    text = f"{name}({x.text}, {', '.join(f'{key}={value!r}' for key, value in options.items())})"
    which = ...
    if np.ndim(options.get("q")):  # stored whole, it would bring the coordinate of its q along
        which = r.randrange(3)
        text += f"[{which}]"
    if options.get("method") in PICKING:
        picked = term(text, lambda: getattr(np, name)(values, **options)[which].astype(dtype), x)
        return with_plain_zeros(picked)
    need(is_moderate(values) and not np.isinf(values).any())  # NumPy makes NaN of infinities
    if not is_inexact(dtype) or np.ndim(options.get("q")):
        dtype = np.dtype("f8")
    values = values.astype("f8")
    exact = np.asarray(getattr(np, name)(values, **options)[which])
    kept = exact.reshape(values.sum(options["axis"], keepdims=True).shape)
    scale = oracle.scale_of_quantile(kept, values, options["axis"]).reshape(exact.shape)
    return Term(text, oracle.astype(exact, dtype), ulps=2, scale=scale)


def rankdata(build, x):
    values, axis = real(x), build.r.choice([None, build.axis(x), build.axis(x)])
    need(values.size)
    method = build.r.choice("average min max dense ordinal".split())
    policy = build.r.choice(["propagate", "omit"])
    ranks = scipy.stats.rankdata(values, method, axis=axis, nan_policy=policy)
    ranks = ranks.astype("f8" if method == "average" or is_inexact(values.dtype) else "i8")
    return Term(f"rankdata({x.text}, '{method}', {axis}, '{policy}')", ranks, x.sparse)


def unique(build, x):
    which = build.r.randrange(4)
    expected = np.unique(real(x), True, True, True)[which]
    text = f"unique({x.text}, True, True, True)[{which}]"
    if which:
        return Term(text, expected, x.sparse)
    return with_plain_zeros(Term(text, expected.astype(x.value.dtype)))


def search(build, x):
    other = build.shaped((build.r.choice([1, 4, 30]),))
    values, members = real(x), real(other).ravel()
    name, right = build.r.choice(["isin", "searchsorted", "digitize"]), build.r.random() < 0.5
    if name == "isin":  # which is exact, where NumPy would round 64-bit integers
        found = np.isin(values.astype(np.longdouble), members.astype(np.longdouble))
        return Term(f"isin({x.text}, {other.text})", found, x.sparse)
    table, members = f"sort({other.text}, None)", np.sort(members)
    if name == "digitize":
        need(is_finite(members) and is_moderate(members) and is_moderate(values))
        text = f"digitize({x.text}, {table}, {right})"
        return term(text, lambda: np.digitize(values, members, right), x)
    side = "right" if right else "left"
    text = f"searchsorted({table}, {x.text}, '{side}')"
    return term(text, lambda: np.searchsorted(members, values, side), x)


STEPS = [sort, quantile, rankdata, unique, search]
