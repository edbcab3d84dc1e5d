"""Steps of the random expressions: covariances, decompositions and transposed products."""

import numpy as np
import oracle
from random_expressions import Term, is_finite, is_moderate, is_tame, need, term


def as_matrix(build, x):
    need(x.value.ndim and max(x.value.shape) <= 64 and x.value.size <= 64 * 45)
    shape = x.value.shape
    return build.call("reshape", x, (shape[0], int(np.prod(shape[1:]))))


def scale_of_covariance(variables):
    """The terms of each variable are rounded, and then multiplied by the other's deviations."""
    sizes = np.sqrt(np.mean(oracle.sizes_of(variables) ** 2, axis=1))
    errors = np.outer(sizes, variables.std(axis=1) + sizes * 256 * np.finfo("f8").eps)
    return np.nan_to_num(errors + errors.T).squeeze()


def covariance(build, x):
    x = as_matrix(build, x)
    need(is_moderate(x.value) and max(x.value.shape) <= 64)
    complex_ = oracle.kind(x.value.dtype) == "c"
    need(is_finite(x.value) or not complex_)
    values, rowvar = x.value.astype("c16" if complex_ else "f8"), build.r.random() < 0.5
    need(values.shape[not rowvar] and (rowvar or len(values) > 1))
    if build.r.random() < 0.3 and is_tame(x.value) and not complex_:
        text = f"corrcoef({x.text}, rowvar={rowvar})"
        # The magnitudes of any cell's terms add up to 1 at most.
        return term(text, lambda: np.corrcoef(values, rowvar=rowvar), ulps=1e4, scale=1.0)
    text = f"cov({x.text}, rowvar={rowvar}, bias=True)"
    scale = scale_of_covariance(values if rowvar else values.T)
    return term(text, lambda: np.cov(values, rowvar=rowvar, bias=True), ulps=256, scale=scale)


def decomposition(build, x):
    """The values, or what all the factors multiply out to: each vector alone may be open.

    Every cell of the matrix is a term of every result, so all have the matrix's norm as scale."""
    x = as_matrix(build, x)
    need(oracle.kind(x.value.dtype) != "c" and is_finite(x.value) and is_moderate(x.value))
    need(len(x.value) > 1 and x.value.size)
    values, name = x.value.astype("f8"), build.r.choice(["svd", "pca"])
    narrow = oracle.is_inexact(x.value.dtype) and x.value.dtype.itemsize < 8
    dtype, ulps = ("f4", 256) if narrow else ("f8", 1e5)
    scale = np.linalg.norm(values)
    values = values - values.mean(axis=0) * (name == "pca")
    if build.r.random() < 0.5:
        whole = f"{name}({x.text})"
        text = (
            f"({whole}[0] * {whole}[1] @ {whole}[2])"
            if name == "svd"
            else f"({whole}[0] @ {whole}[1])"
        )
        return Term(text, values.astype(dtype), ulps=ulps, scale=scale)
    k = build.r.randint(1, min(*values.shape, build.r.choice([3, 99])))
    s = np.linalg.svd(values, compute_uv=False)[:k]
    if name == "svd":
        return Term(f"svd({x.text}, {k})[1]", s.astype(dtype), ulps=ulps, scale=scale)
    variances = (s**2 / (len(values) - 1)).astype(dtype)
    scale = scale * (2 * s + scale * ulps * np.finfo(dtype).eps) / (len(values) - 1)
    return Term(f"pca({x.text}, {k})[2]", variances, ulps=ulps, scale=scale)


def transposed_product(build, x):
    x = build.call("transpose", as_matrix(build, x), (1, 0))
    shape = (x.value.shape[1], *build.r.choice([(), (3,), (9,), (41,)]))
    y = build.call("broadcast_to", build.shaped(shape), shape)
    return build.product("({} @ {})", np.matmul, x, y)


STEPS = [covariance, decomposition, transposed_product]
