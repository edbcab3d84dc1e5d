"""The results of docs/single-cell.md, against the same steps in NumPy, pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from harness import ROOT, Store
from numpy.testing import assert_allclose, assert_array_equal
from test_docs import BLOCK, run_console


def variable_genes(normal, count):
    """As scanpy's highly_variable_genes with flavor="seurat"."""
    means = normal.mean(axis=0)
    dispersions = pd.Series(np.log(normal.var(axis=0, ddof=1) / means))
    like = dispersions.groupby(pd.cut(np.log1p(means), 20), observed=True)
    scores = ((dispersions - like.transform("mean")) / like.transform("std")).fillna(1)
    return np.sort(scores.nlargest(count).index)


@pytest.mark.plain_only
def test_the_page_agrees_with_a_reference(tmp_path):
    for language, block in BLOCK.findall((ROOT / "docs" / "single-cell.md").read_text()):
        if language == "console":
            run_console(block, tmp_path)
    with Store(tmp_path / "cells.tdb") as store:
        counts = store.query("X").astype(float)
        cells = np.flatnonzero(np.count_nonzero(counts, axis=1) >= 200)
        genes = np.flatnonzero(np.count_nonzero(counts[cells], axis=0) >= 3)
        counts = counts[cells][:, genes]
        normal = counts * 1e4 / counts.sum(axis=1, keepdims=True)
        best = variable_genes(normal, 2000)
        assert_array_equal(store.query("`variable/obs`"), cells)
        assert_array_equal(store.query("`variable/var`"), genes[best])
        x = store.query("`variable/X`").astype(float)
        assert_allclose(x, np.log1p(normal[:, best]), rtol=1e-6)

        scaled = scipy.stats.zscore(x, ddof=1)
        values, vectors = np.linalg.eigh(scaled @ scaled.T)
        values, vectors = values[:-51:-1], vectors[:, :-51:-1]
        scores = store.query("`variable/scores`")
        assert_allclose(store.query("`variable/variances`"), values / (len(x) - 1), rtol=1e-5)
        assert_allclose(np.abs(scores), np.abs(vectors) * np.sqrt(values), atol=1e-4)
        assert_allclose(scaled @ store.query("`variable/components`").T, scores, atol=1e-4)

        ranks = scipy.stats.rankdata(x, axis=0)
        sums, z = store.query("`types/sums`"), store.query("`types/z`")
        for row, kind in enumerate([0, 1, 2, 5, 3, 4]):  # in order of their names
            own = cells % 6 == kind
            assert_allclose(sums[row], x[own].sum(axis=0), rtol=1e-6)
            expected = scipy.stats.ranksums(ranks[own, :100], ranks[~own, :100]).statistic
            assert_allclose(z[row, :100], expected, atol=1e-9)
