"""cov, corrcoef, svd and pca against NumPy, by each method."""

import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import tensordb
from numpy.testing import assert_allclose, assert_array_equal

# Under the small budget no Gram matrix of these tests fits, so svd and pca iterate.
BUDGETS = [None, 1 << 16]
LAYOUTS = ["dense", "sparse"]


@pytest.fixture(params=BUDGETS, ids=["gram", "iterating"])
def db(request, tmp_path):
    with tensordb.open(tmp_path / "test.tdb", memory=request.param, threads=3) as opened:
        yield opened


def put(db, values, layout="dense", name="x"):
    return db.store(name, scipy.sparse.coo_array(values) if layout == "sparse" else values)


def counts(shape, seed=0):
    """A third full, with a few patterns above the noise."""
    rng = np.random.default_rng(seed)
    rates = rng.gamma(0.5, 1, (shape[0], 4)) @ rng.gamma(0.5, 1, (4, shape[1]))
    return rng.poisson(rates / 2).astype(float)


def with_spectrum(shape, values):
    rng = np.random.default_rng(1)
    u, v = (np.linalg.qr(rng.standard_normal((n, len(values))))[0] for n in shape)
    return u * values @ v.T


def reference(x, k):
    u, s, vt = np.linalg.svd(x.astype(float), full_matrices=False)
    signs = np.sign(np.take_along_axis(vt, np.abs(vt).argmax(axis=1)[:, None], axis=1))
    return (u * signs.T)[:, :k], s[:k], (vt * signs)[:k]


def reference_pca(x, k, scale=False):
    centred = x - x.mean(axis=0, dtype=float)
    if scale:
        deviations = centred.std(axis=0, ddof=1)
        centred /= np.where(deviations, deviations, 1)
    u, s, vt = reference(centred, k)
    return u * s, vt, s**2 / (len(x) - 1)


def assert_all_close(got, expected, tolerance):
    """A value is judged by its own size, and a vector's cell by the mean size in that vector."""
    for place, (a, b) in enumerate(zip(tensordb.compute(*got), expected, strict=True)):
        assert a.shape == b.shape
        along = 0 if place == 0 else tuple(range(1, b.ndim))
        size = np.nanmean(np.abs(b), along, keepdims=True)
        assert_allclose(a / size, b / size, rtol=0, atol=tolerance)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(300, 70), (70, 300)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-8), ("f4", 2e-4), ("u2", 1e-8)])
def test_svd_and_pca(db, layout, shape, dtype, tolerance):
    values = counts(shape).astype(dtype)
    values[:, 5], values[:, 6] = 0, 3
    x = put(db, values, layout)
    assert_all_close(x.svd(5), reference(values, 5), tolerance)
    assert_all_close(tensordb.pca(x, 5), reference_pca(values, 5), tolerance)
    assert_all_close(x.pca(5, scale=True), reference_pca(values, 5, True), tolerance)
    assert {part.dtype for part in x.pca(5)} == {np.dtype("f4" if dtype == "f4" else "f8")}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(200, 90), (90, 200)])
def test_small_and_repeated_values_and_a_low_rank(db, layout, shape):
    values = np.array([1, 1, 1, 1e-2, 1e-5, 1e-7, 1e-9, 0, 0])
    matrix = with_spectrum(shape, values)
    u, s, vt = tensordb.compute(*put(db, matrix, layout).svd(9))
    assert_allclose(s, values, rtol=1e-6, atol=1e-13)
    assert_allclose(u.T @ u, np.eye(9), atol=1e-9)
    assert_allclose(vt @ vt.T, np.eye(9), atol=1e-9)
    assert_allclose(u * s @ vt, matrix, atol=1e-11)


@pytest.mark.parametrize("shape", [(110, 70), (70, 70)])
def test_all_vectors_of_a_matrix_of_low_rank_are_orthonormal(db, shape):
    matrix = with_spectrum(shape, [3, 2])
    u, s, vt = tensordb.compute(*put(db, matrix).svd())
    assert_allclose(s, [3, 2] + [0] * 68, atol=1e-13)
    assert_allclose(u.T @ u, np.eye(70), atol=1e-12)
    assert_allclose(vt @ vt.T, np.eye(70), atol=1e-12)


@pytest.mark.parametrize(("layout", "dtype"), [("dense", "f4"), ("dense", "f8"), ("sparse", "f8")])
def test_iteration_converges_on_counts_that_are_noise(tmp_path, layout, dtype):
    values = np.random.default_rng(0).poisson(0.2, (1200, 700)).astype(dtype)
    with tensordb.open(tmp_path / "x.tdb", memory=4 << 20) as db:
        result = put(db, values, layout).pca(50)
        assert "iterate" in result[2].explain()
        assert_all_close(result, reference_pca(values, 50), 5e-3 if dtype == "f4" else 1e-6)


def test_slow_iteration_reaches_its_tolerance_or_fails(tmp_path):
    def differences(n):
        return scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n))

    with tensordb.open(tmp_path / "x.tdb", memory=1 << 18, threads=1) as db:
        _, s, vt = tensordb.compute(*db.store("x", differences(400)).svd(2))
        angles = np.pi * np.array([400, 399]) / 401
        waves = np.sin(np.outer(angles, np.arange(1, 401))) * np.sqrt(2 / 401)
        assert_allclose(s, 2 - 2 * np.cos(angles), rtol=1e-12)
        assert_allclose(abs(vt), abs(waves), atol=1e-6)
        x = db.store("x", differences(3000))
        with pytest.raises(tensordb.LimitError, match=r"not converged.*larger tolerance"):
            x.svd(2)[1].compute()
        assert_allclose(x.svd(2, tolerance=1e-3)[1], 4, rtol=1e-3)


@pytest.mark.parametrize("side", [1, 2, 3, 16, 17, 18, 65, 530])
def test_eigenvectors_of_any_size_on_any_threads(tmp_path, side):
    rng, k = np.random.default_rng(side), min(side, 40)
    noise = rng.standard_normal((side + 9, side))
    blocks = noise * (np.add.outer(np.arange(side + 9), np.arange(side)) % 3 == 0)
    for values in noise * 1e100, blocks * 1e-100, np.diag(np.arange(side) % 5 + 1.0):
        seen = set()
        for threads in 1, 3:
            with tensordb.open(tmp_path / "x.tdb", threads=threads) as db:
                _, s, vt = tensordb.compute(*put(db, values).svd(k))
            seen.add(vt.tobytes())
        assert len(seen) == 1
        assert_allclose(s, np.linalg.svd(values, compute_uv=False)[:k], rtol=1e-12)
        assert_allclose(vt @ vt.T, np.eye(k), atol=1e-13)
        unit = values / s[0]
        assert_allclose(vt @ unit.T @ unit, (s / s[0])[:, None] ** 2 * vt, atol=1e-13)


def hidden_values(kind, side=330):
    """Matrices whose first columns say nothing of some of the largest values."""
    decaying = 0.7 ** np.arange(side)
    if kind == "repeated":
        return with_spectrum((side, side), np.sort(np.r_[1, 1, 0.49, 0.49, decaying[:-4]])[::-1])
    if kind == "tied with the last":
        return with_spectrum((side, side), np.r_[3, 2, [1] * 30, decaying[1:40]])
    if kind == "after zeros":
        return np.pad(with_spectrum((side, side - 50), decaying[:60]), ((0, 0), (50, 0)))
    # The second block's only large value is spread thinly, and barely makes it into the first six.
    late = np.full((130, 130), 0.7**5 * (1 + 1e-9) / 130)
    return scipy.linalg.block_diag(with_spectrum((200, 200), decaying[:200]), late)


@pytest.mark.parametrize("kind", ["repeated", "tied with the last", "after zeros", "in a block"])
def test_eigenvectors_that_settle_early_miss_no_value(tmp_path, kind):
    values, seen = hidden_values(kind), set()
    for threads in 1, 3:
        with tensordb.open(tmp_path / "x.tdb", threads=threads) as db:
            _, s, vt = tensordb.compute(*put(db, values).svd(6))
        seen.add(vt.tobytes())
    assert len(seen) == 1
    assert_allclose(s, np.linalg.svd(values, compute_uv=False)[:6], rtol=1e-12)
    assert_allclose(vt @ vt.T, np.eye(6), atol=1e-13)
    assert_allclose(vt @ values.T @ values, s[:, None] ** 2 * vt, atol=1e-13)


@pytest.mark.parametrize("shape", [(760, 680), (680, 760)])
@pytest.mark.parametrize("patterns", [True, False], ids=["converges", "gives up"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-10), ("f4", 2e-6)])
def test_a_trial_of_iteration_is_as_exact_as_a_gram_matrix(
    tmp_path, shape, patterns, dtype, tolerance
):
    noise = np.random.default_rng(2).standard_normal(shape)
    values = (5 + noise + patterns * with_spectrum(shape, [900, 700, 500])).astype(dtype)
    centred, seen = values - values.dtype.type(5), set()
    for threads in 1, 3:
        with tensordb.open(tmp_path / "x.tdb", threads=threads) as db:
            result = put(db, values).pca(3)
            assert "iterate" in result[2].explain()
            seen.add(b"".join(part.tobytes() for part in tensordb.compute(*result)))
    assert len(seen) == 1
    with tensordb.open(tmp_path / "x.tdb") as db:
        x = db["x"]
        assert_all_close(x.pca(3), reference_pca(values, 3), tolerance)
        assert_all_close(x.pca(3, scale=True), reference_pca(values, 3, True), tolerance)
        assert_all_close((x - 5).svd(3), reference(centred, 3), tolerance)


def test_float32_keeps_small_values_beside_a_large_mean(db):
    values = (280 + with_spectrum((300, 200), [8, 4, 2, 1, 0.5])).astype("f4")
    assert_allclose(put(db, values).svd(5)[1], reference(values, 5)[1], rtol=1e-5)


@pytest.mark.parametrize("size", [1e-200, 1e200, 0])
def test_values_whose_squares_are_out_of_range(db, size):
    values = counts((100, 80))
    u, s, _ = tensordb.compute(*put(db, values * size).svd(3))
    assert_allclose(s, reference(values, 3)[1] * size)
    assert_allclose(u.T @ u, np.eye(3), atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(150, 60), (60, 150)])
def test_a_large_mean_does_not_cost_a_small_spread(db, layout, shape):
    small = counts(shape) / 1024
    x = put(db, small + np.resize([0, 1e9, -1e11], shape[1]), layout)
    assert_allclose(np.cov(x, rowvar=False), np.cov(small, rowvar=False), atol=1e-17)
    assert_all_close(x.pca(3), reference_pca(small, 3), 1e-8)
    assert_all_close(x.pca(3, True), reference_pca(small, 3, True), 1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(150, 60), (60, 150)])
def test_columns_of_nan_are_left_out_and_gaps_are_refused(db, layout, scale, shape):
    values, sea = counts(shape), np.arange(shape[1]) % 7 > 0
    scores, part, variances = reference_pca(values[:, sea], 3, scale)
    components = np.full((3, shape[1]), np.nan)
    components[:, sea], values[:, ~sea] = part, np.nan
    x = put(db, values, layout)
    assert_all_close(x.pca(3, scale), (scores, components, variances), 1e-8)
    with pytest.raises(tensordb.InvalidError, match="svd met NaN"):
        x.svd(3)[1].compute()
    for cell, value in ((0, 1), np.nan), ((50, 1), np.inf), ((50, 0), 1), ((50, 0), 0):
        x[cell] = value
        with pytest.raises(tensordb.InvalidError, match="not all NaN"):
            x.pca(3, scale)[2].compute()
        x[cell] = values[cell]


@pytest.mark.parametrize("chunks", [(8, 4, 5), (1, 9, 13), (70, 1, 1)])
def test_a_cube_has_maps_for_components(db, chunks):
    values = counts((70, 9 * 13)).astype("f4")
    cube = db.store("cube", values.reshape(70, 9, 13), chunks=chunks)
    scores, components, variances = reference_pca(values, 4)
    assert_all_close(cube.pca(4), (scores, components.reshape(4, 9, 13), variances), 2e-4)
    assert_all_close(cube[3:].reshape(67, -1).pca(4), reference_pca(values[3:], 4), 2e-4)


def test_results_keep_labels_and_pickle(db):
    values = counts((40, 12))
    put(db, values)
    db.exec("""obs = arange(40) * 2; var = arange(12) + 100
               x.dims = ("obs", "var"); obs.dims = "obs"; var.dims = "var"
               `p/scores`, `p/components`, _ = pca(x[5:, ::2], 3)""")
    assert (db["p/scores"].dims, db["p/components"].dims) == (("obs", None), (None, "var"))
    assert_array_equal(db["p/obs"], np.arange(5, 40) * 2)
    assert_array_equal(db["p/var"], np.arange(100, 112, 2))
    assert np.cov(db["x"].T).dims == ("var", None)
    assert_all_close(pickle.loads(pickle.dumps(db["x"].svd())), reference(values, 12), 1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(500, 90), (90, 500)])
def test_threads_do_not_change_the_bits(tmp_path, layout, shape):
    values, seen = counts(shape) / 3, set()
    for threads in 1, 3:
        for memory in 1 << 17, 1 << 20:
            with tensordb.open(tmp_path / "x.tdb", threads=threads, memory=memory) as db:
                parts = tensordb.compute(*put(db, values, layout).pca(3))
                seen.add((memory, b"".join(part.tobytes() for part in parts)))
    assert len(seen) == 2


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_cov_and_corrcoef(db, layout):
    values = counts((400, 140))
    values[:, 3], values[7, 4], values[:, 5], values[9, 6] = 2, np.nan, np.nan, np.inf
    cases = [
        lambda x: np.cov(x, rowvar=False),
        lambda x: np.cov(x[:30, 7:], x[30:33, 7:], bias=True),
        lambda x: np.cov(x[:, 0], x[:, 1], ddof=3),
        lambda x: np.cov(x[:, 0]),
        lambda x: np.cov(x[:4, :0]),
        lambda x: np.cov(x[:9, 10:] + 1j * x[9:18, 10:]),
        lambda x: np.cov(x.T + 1)[::-3, 2],
        lambda x: np.corrcoef(x.T),
        lambda x: np.corrcoef(x[:, 0], x[:, 1]),
    ]
    x = put(db, values, layout)
    for case in cases:
        got, expected = case(x), case(values)
        assert isinstance(got, tensordb.Tensor) and got.shape == expected.shape
        assert_allclose(np.asarray(got), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("svd(x, 0)", "'k' of svd must be from 1"),
        ("pca(x, 5)", "6 rows by 4 columns, not 5"),
        ("svd(x, 1.5)", "'k' of svd"),
        ("svd(x[0], 1)", "takes a matrix"),
        ("svd(x[:0])", "'k' of svd"),
        ("pca(x[:1], 1)", "two or more rows"),
        ("pca(x * 1j, 1)", "real numbers, not complex128"),
        ("pca(x, 1, tolerance=-1)", "'tolerance' of pca"),
        ("cov(x[None])", "'m' of cov"),
        ("cov(x, x.T)", "'y' of cov has 6 observations"),
        ("corrcoef(array(['a', 'b']))", "expected numbers"),
    ],
)
def test_bad_arguments_are_named(db, text, complaint):
    put(db, counts((6, 4)))
    with pytest.raises(tensordb.Error, match=complaint):
        db.query(text)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "c16"])
def test_products_with_a_transposed_or_a_scipy_matrix(db, dtype):
    values = counts((900, 50)).astype(dtype)
    x, other = put(db, values, "sparse"), counts((900, 77), 1).astype(dtype)
    for width in 1, 7, 77:
        product = x.T @ other[:, :width]
        assert "sort" not in product.explain() or width > 1
        assert_array_equal(product, values.T @ other[:, :width])
    for kind in scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.coo_array:
        left, right = kind(other.T) @ x, x @ kind(values[:50])
        assert left.sparse and right.sparse
        assert_array_equal(np.asarray(left), other.T @ values)
        assert_array_equal(np.asarray(right), values @ values[:50])
        assert_array_equal(np.asarray(kind(other.T) @ x.todense()), other.T @ values)
    assert_array_equal(scipy.sparse.csr_matrix(other.T) * x.todense(), other.T @ values)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_masks_and_takes_of_a_sparse_tensor(db, axis):
    values = counts((40 * 30, 50)).reshape(40, 30, 50)
    x = db.store("x", db.call("tosparse", values))
    rng, length = np.random.default_rng(axis), values.shape[axis]
    masks = [rng.random(length) < part for part in (0.1, 0.5, 1)] + [np.arange(length) % 25 < 9]
    for index in *masks, np.flatnonzero(masks[1]), rng.permutation(length)[:20], [3, 3, 4] * 5:
        key = (slice(None),) * axis + (index,)
        assert_array_equal(np.asarray(x[key]), values[key])
        assert_array_equal(
            np.asarray((x[key] + x[::-1][key])[1:]), (values + values[::-1])[key][1:]
        )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_factor_with_another_fill_value_costs_its_entries(db):
    values, other = counts((120, 90)), counts((90, 6), 1) - 1
    values[3, 4], other[4, 1], other[5:7, 2], other[8, 3] = np.inf, np.inf, -np.inf, np.nan
    x = put(db, values, "sparse")
    expected = ((1 - values)[..., None] * other).sum(axis=1)
    assert_array_equal((1 - x) @ other, expected)
    assert_array_equal(other.T @ (1 - x).T, expected.T)
    assert_array_equal(
        (x == 0) @ (x > 1).T.astype("i4"), (values == 0) @ (values > 1).T.astype("i4")
    )
    db.create("huge", (10**6, 10**7), "f8", sparse=True)[5, 7] = np.pi
    assert_array_equal(np.asarray((db["huge"].cos() @ db.call("ones", 10**7))[4:6]), [1e7, 1e7 - 2])


@pytest.mark.parametrize("is_flat", [False, True])
def test_regridding_reads_the_planes_in_strips(tmp_path, is_flat):
    cube, weights = (
        counts((700, 12 * 16)).astype("f4"),
        scipy.sparse.csr_array(counts((20, 192), 1)),
    )
    with tensordb.open(tmp_path / "x.tdb", memory=1 << 20) as db:
        planes = db.store("x", cube.reshape(700, 12, 16), chunks=(4, 6, 8))[3:].reshape(697, -1)
        planes = db.store("flat", cube, chunks=(4, 48))[3:] if is_flat else planes
        assert "compute once" not in (planes @ weights.T).explain()
        assert_array_equal(planes @ weights.T, cube[3:] @ weights.T)
        assert_array_equal((weights @ planes.T)[::-3, 5::2], (weights @ cube[3:].T)[::-3, 5::2])


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16", "i4"])
@pytest.mark.parametrize("chunks", [(4, 3, 8, 16), (64, 1, 5, 7), (1, 3, 21, 37)])
def test_regridding_turns_planes_a_patch_at_a_time(tmp_path, dtype, chunks):
    cube = counts((2100, 3 * 21 * 37)).astype("f4").reshape(2100, 3, 21, 37)
    cube[:, 1, 4, 5] = np.nan
    cells = 3 * 20 * 34
    weights = counts((40, cells), 1) * (np.arange(40 * cells).reshape(40, cells) % 23 == 0)
    weights[:, : cells // 3] = 0
    cube = np.nan_to_num(cube) if dtype == "i4" else cube
    weights, flat = scipy.sparse.csr_array(weights.astype(dtype)), cube[3:, :, 1:, 3:]
    expected = weights @ flat.reshape(2097, -1).T
    with tensordb.open(tmp_path / "x.tdb", memory=1 << 21, threads=3) as db:
        planes = db.store("x", cube, chunks=chunks)[3:, :, 1:, 3:].reshape(2097, -1)
        product = weights @ planes.T
        assert "sparse @ planes" in product.explain()
        assert_array_equal(product, expected)
        assert_array_equal(planes @ weights.T, expected.T)
        for key in np.s_[::-3, 5:], np.s_[7:30:2, :-9], np.s_[:, ::-1], np.s_[4]:
            assert_array_equal(product[key], expected[key])
        assert_array_equal(product.max(axis=1), expected.max(axis=1))
        assert_array_equal((weights[:0] @ planes.T).shape, (0, 2097))
        assert not np.any(np.asarray(scipy.sparse.csr_array((5, cells), dtype=dtype) @ planes.T))


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_long_rows_are_masked_scaled_and_reduced_whole(db, dtype):
    values = (counts((40, 3000)) * (np.arange(40) % 9 > 0)[:, None]).astype(dtype)
    x, rows, columns = put(db, values, "sparse"), np.arange(40) % 7 > 0, np.arange(3000) % 500 > 0
    weights = np.arange(34)[:, None]
    x, values = x[rows][:, columns] * weights, values[rows][:, columns] * weights
    assert_array_equal(np.asarray(x), values)
    for fold in np.sum, np.min, np.max, np.argmax, np.var, np.count_nonzero:
        assert_allclose(np.asarray(fold(x - 1, axis=1)), fold(values - 1, axis=1))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("gap", [None, 0, 21, 42])
@pytest.mark.parametrize("length", [64, 77])
def test_rows_and_columns_are_summed_several_at_a_time(tmp_path, dtype, gap, length):
    values = counts((43, length)).astype(dtype)
    if gap is not None:
        values[gap, ::9] = np.nan
    with tensordb.open(tmp_path / "x.tdb") as db:
        x = put(db, values)
        for axis in 0, 1:
            for fold in np.sum, np.nansum, np.nanmean, np.var, np.nanvar:
                assert_allclose(np.asarray(fold(x, axis)), fold(values, axis), rtol=1e-5)


@pytest.mark.parametrize("shape", [(60, 5), (5, 60)])
@pytest.mark.parametrize("sparse", [False, True])
def test_scaled_components_do_not_depend_on_the_units_of_columns(db, shape, sparse):
    a = np.random.default_rng(0).normal(size=shape)
    a[0] = 0
    units = np.resize([1e-200, 1, 1e156, 1e300, 1e-305], shape[1])
    x = db.store("x", a * units, sparse=sparse)
    standard = (a - a.mean(0)) / a.std(0, ddof=1)
    expected = np.linalg.svd(standard, compute_uv=False)[:3] ** 2 / (len(a) - 1)
    np.testing.assert_allclose(db.call("pca", x, 3, scale=True)[2].compute(), expected, 1e-9)
