"""Each rule changes the plan as it says, and no answer."""

import re

import numpy as np
import pytest
import scipy.stats
from harness import ROOT, Store, assert_matches, tool
from numpy.lib.stride_tricks import sliding_window_view as windows

RNG = np.random.default_rng(0)
A = np.where(RNG.random((40, 60)) < 0.1, np.nan, RNG.random((40, 60)))
S = RNG.integers(1, 9, (40, 60)) * (RNG.random((40, 60)) < 0.2)
V = RNG.random(40)

PICKS = [list(range(first, 40, 3)) for first in (1, 0, 2)]
CUTS = [(2, 9), (9, 10), (12, 40)]


def stacked(text, parts, axis=0):
    return f"stack([{', '.join(text.format(part) for part in parts)}], axis={axis})"


# For each rule: an expression, its value, and words of its plan only without the rule.
CASES = {
    "nansum": [
        ("sum(where(isnan(a), 0, a), axis=0)", np.nansum(A, axis=0), "where"),
        ("sum(where(~isnan(a), a, zeros((40, 60))))", np.nansum(A), "where"),
    ],
    "fold_of_windows": [
        ("mean(sliding_window_view(a, 7, axis=0), axis=-1)", windows(A, 7, 0).mean(-1), "windows"),
        (
            "let w = sliding_window_view(a, (3, 4)); sum(where(isnan(w), 0, w * 2), axis=(2, 3))",
            2 * np.nansum(windows(A, (3, 4)), axis=(2, 3)),
            "windows",
        ),
        (
            "sum(sliding_window_view(todense(s) * -(2 ** 58 + 1), 9, axis=1), axis=2)",
            windows(S * -(2**58 + 1), 9, 1).sum(2),
            "windows",
        ),
    ],
    "quantile_of_windows": [
        ("median(sliding_window_view(a, 4, 0), -1)", np.median(windows(A, 4, 0), -1), "windows"),
        (
            "nanpercentile(sliding_window_view(a[:4], 9, 1), 90, 2, 'hazen')",
            np.nanpercentile(windows(A[:4], 9, 1), 90, 2, method="hazen"),
            "windows",
        ),
    ],
    "product_of_windows": [
        ("sliding_window_view(a, 4, axis=0) @ v[:4]", windows(A, 4, 0) @ V[:4], "matmul"),
        (
            'einsum("ijk,k", sliding_window_view(a, 9, axis=1) * 2, v[:9])[5:, ::-3]',
            (windows(A, 9, 1) * 2 @ V[:9])[5:, ::-3],
            "matmul",
        ),
    ],
    "stack_of_folds": [
        (stacked("nanstd(a[{}], axis=0)", PICKS), [np.nanstd(A[p], axis=0) for p in PICKS], "join"),
        (stacked("count(a[{}])", PICKS), [(~np.isnan(A[p])).sum() for p in PICKS], "join"),
        (
            stacked("mean(a.T[1:, {0[0]}:{0[1]}], axis=1)", CUTS, 1),
            np.stack([A.T[1:, i:j].mean(axis=1) for i, j in CUTS], 1),
            "join",
        ),
        (
            stacked("nanquantile(a[{}].T, [0.1, 0.7], axis=1)", PICKS, 1),
            np.stack([np.nanquantile(A[p], [0.1, 0.7], axis=0) for p in PICKS], 1),
            "join",
        ),
        (
            stacked("nansum(reshape(reshape(a, (8, 5, 60)) + 1, (40, 60))[{}], axis=0)", PICKS),
            [np.nansum(A[p] + 1, axis=0) for p in PICKS],
            "join",
        ),
    ],
    "fold_of_blocks": [
        (
            "nanmean(reshape(a, (10, 4, 20, 3)), axis=(1, 3))",
            np.nanmean(A.reshape(10, 4, 20, 3), axis=(1, 3)),
            "reshape",
        ),
        (
            "count(reshape(a, (40, 12, 5)), axis=(0, 2))",
            (~np.isnan(A)).reshape(40, 12, 5).sum(axis=(0, 2)),
            "reshape",
        ),
    ],
    "reshape_once": [
        (
            'einsum("ijk,k", sliding_window_view(a, 4, 0), v[:4])',
            windows(A, 4, 0) @ V[:4],
            "reshape",
        )
    ],
    "sum_before_widening": [
        ("sum(float64(a > 0.5), axis=0)", (A > 0.5).sum(axis=0) * 1.0, "float64 (40, 60)")
    ],
    "mask_of_present": [
        ("where(~isnan(a) & (a[::-1] > 0.5), a, nan)", np.where(A[::-1] > 0.5, A, np.nan), "isnan")
    ],
    "fold_in_stored_order": [
        ("nanmax(reshape(a, (60, 40)))", np.nanmax(A), "reshape"),
        ("nanargmax(reshape(a, (6, 400)))", np.nanargmax(A), "reshape"),
        ("nansum(a[::-1].T.reshape(-1))", np.nansum(A), "reshape"),
    ],
    "fold_before_transpose": [
        ("sum(s.T, axis=0)", S.sum(axis=1), "sparse int64 (60, 40)"),
        ("max(s[::-1, ::-1].T, axis=1)", S.max(axis=0)[::-1], "sparse int64 (60, 40)"),
        ("nanmax(sqrt(a.T), axis=0)", np.nanmax(np.sqrt(A), axis=1), "(60, 40)"),
    ],
    "quantile_before_transpose": [
        ("nanmedian(a.T, axis=1)", np.nanmedian(A, axis=0), "(60, 40)"),
        (
            "nanquantile(a[::-1, ::-1].T, [0.9, 0.2], axis=0)",
            np.nanquantile(A[::-1], [0.9, 0.2], axis=1),
            "(60, 40)",
        ),
    ],
    "scatter_transposed_factor": [
        ("s.T @ v", S.T @ V, "sort entries"),
        ("s.T @ s[:, :37].todense()", S.T @ S[:, :37], "sort entries"),
        ("(v * ones((9, 1)) @ s)[::-2, 3:]", np.tile(V @ S, (5, 1))[:, 3:], "sort entries"),
        ("s[:, 5:].T @ arange(40)", S[:, 5:].T @ np.arange(40), "sort entries"),
    ],
    "pick_before_map": [
        ("sqrt(s)[:, [7, 3]]", np.sqrt(S)[:, [7, 3]], "sparse float64 (40, 60)"),
        ("(s / v[:, None])[:, [7, 7]]", (S / V[:, None])[:, [7, 7]], "sparse float64 (40, 60)"),
    ],
    "sum_ranks_of_entries": [
        (
            "rankdata(s / 2, axis=0).groupby(arange(40) % 3, axis=0).sum()",
            np.eye(3)[np.arange(40) % 3].T @ scipy.stats.rankdata(S, axis=0),
            "make dense",
        )
    ],
    "multiply_out_power": [("a ** 3", A**3, "power"), ("a ** 4.0", A**4, "power")],
}

# These look alike, but must be left as they are.
OTHERS = [
    (stacked("nanmax(a[{}], axis=0)", [[0, 1], [1, 2]]), [np.fmax(A[i], A[i + 1]) for i in (0, 1)]),
    (stacked("argmax(v[{}])", PICKS), [V[p].argmax() for p in PICKS]),
    (stacked("sum(v[{}] * v[:2])", [[0, 1], [3, 2]]), [V[:2] @ V[:2], V[3:1:-1] @ V[:2]]),
    ("stack([sum(v[:9]), max(v[9:])])", [V[:9].sum(), V[9:].max()]),
    ("nansum(reshape(a, (4, 10, 60)), axis=0)", np.nansum(A.reshape(4, 10, 60), axis=0)),
    ("where(~isnan(a) & (a != 2), a, 7)", np.nan_to_num(A, nan=7)),
    ("sum(where(isnan(a), 1, a))", np.where(np.isnan(A), 1, A).sum()),
    ("sum(where(isnan(a), 0, a[::-1]))", np.where(np.isnan(A), 0, A[::-1]).sum()),
    ("sum(sliding_window_view(a, 7, axis=0), axis=0)", windows(A, 7, 0).sum(0)),
    ("sum(sliding_window_view(v, 3) * [1, 2, 4], axis=1)", windows(V, 3) @ [1, 2, 4]),
    ("nanargmax(a.T)", np.nanargmax(A.T)),
    ("nansum(broadcast_to(a, (2, 40, 60)))", 2 * np.nansum(A)),
    ("argmax(s[::-1].T, axis=1)", S[::-1].T.argmax(axis=1)),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "x.tdb"
    with Store(path) as store:
        store.put("a", A)
        store.put("s", S, sparse=True)
        store.put("v", V)
        store.commit()
    return path


@pytest.mark.parametrize(
    ("rule", "text", "expected", "words"), [(rule, *case) for rule in CASES for case in CASES[rule]]
)
def test_a_rule(path, monkeypatch, rule, text, expected, words):
    for skipped in ["another", f"another,{rule}", "all"]:
        monkeypatch.setenv("TENSORDB_SKIP_RULES", skipped)
        plan = tool("explain", path, text, env={"TENSORDB_SKIP_RULES": skipped}).stdout
        assert (words in plan) == (skipped != "another"), plan
        with Store(path) as store:
            assert_matches(store.query(text), np.asarray(expected), ulps=16)


@pytest.mark.parametrize(("text", "expected"), OTHERS)
def test_what_only_looks_like_a_rule(path, text, expected):
    with Store(path) as store:
        assert_matches(store.query(text), np.asarray(expected), ulps=16)


def test_every_rule_has_cases():
    table = (ROOT / "src/ops/rules/rules.c").read_text()
    assert set(re.findall(r'^    \{"(\w+)", TDB_NODE', table, re.M)) == set(CASES)
