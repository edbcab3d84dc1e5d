"""tensordb.anndata, against anndata and against an import of anndata's own file."""

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensordb
from doors import listed
from tensordb.anndata import read, store
from test_package_anndata import assert_same, counts, everything, read_old, write


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("objects"), everything()
    data.uns["type_colors"] = np.array(["red", "green", "blue"], object)
    store(data, folder / "a.tdb")
    write(data, folder / "a.h5ad")
    return folder


@pytest.fixture(scope="module")
def data(folder):
    return anndata.read_h5ad(folder / "a.h5ad")


def contents(db):
    """A file tells apart two forms of text with NaN for its gaps, which pandas does not."""
    groups = {name.rpartition("/")[0] for name in db} - {""}
    attrs = {name: dict(x.attrs) for name, x in db.items()}
    attrs = {name: {} if own.pop("na-value", "") == "NaN" else own for name, own in attrs.items()}
    tensors = {
        name: (x.dims, x.dtype, x.sparse, attrs[name], x.ordered, x.categories, x.tolist())
        for name, x in db.items()
    }
    return repr([tensors, dict(db.attrs), {g: dict(db.group_attrs(g)) for g in sorted(groups)}])


def sample(cells, genes, seed=0):
    obs = pd.DataFrame({"kind": pd.Categorical([f"k{seed}"] * len(cells))}, list(cells))
    matrix = scipy.sparse.csr_matrix(counts(len(cells), len(genes), seed))
    return anndata.AnnData(matrix, obs, pd.DataFrame(index=list(genes)))


def test_the_layout_is_that_of_an_import(db, folder, data):
    db.import_file(folder / "a.h5ad")
    with tensordb.open(folder / "a.tdb", "r") as stored:
        assert contents(stored) == contents(db)
    assert_same(read(folder / "a.tdb"), data)


@pytest.mark.parametrize(
    "obs, var",
    [
        (np.arange(7) % 3 == 1, ["g3", "g0"]),
        (None, np.arange(5) > 2),
        ([6, 0, -2], None),
        (slice(None, None, -2), "g1"),
        (pd.Index(["c4", "c1"]), slice(1, 4)),
        ([], 2),
    ],
)
def test_subsets_are_anndata_s(folder, data, obs, var):
    key = tuple(slice(None) if choice is None else choice for choice in (obs, var))
    assert_same(read(folder / "a.tdb", obs=obs, var=var), data[key].copy())


def test_choosing_by_tensors_columns_and_parts(folder, data):
    path = folder / "a.tdb"
    with tensordb.open(path, "r") as db:
        for source in path, db:
            got = read(source, obs=db["obs/type"] == "T", only=["X", "obsm/X_pca", "raw"])
            assert_same(got.X, data[data.obs["type"] == "T"].X.copy())
            assert (list(got.obsm), [*filter(None, got.layers)], list(got.obs)) == (
                ["X_pca"],
                [],
                [],
            )
            assert got.raw.shape == (3, 7)
    assert list(read(path, data.obs["flag"], only="obs").obs_names) == ["c0", "c3", "c6"]
    for choice, error, words in [
        ({"var": ["g1", "g9"]}, KeyError, "g9"),
        ({"obs": np.ones(6, bool)}, IndexError, "obs: "),
        ({"obs": [7]}, IndexError, "obs: "),
        ({"obs": [[0]]}, ValueError, "vector"),
        ({"only": "layers/none"}, KeyError, "no part"),
        ({"group": "none"}, KeyError, "no tensors"),
    ]:
        with pytest.raises(error, match=words):
            read(path, **choice)


def test_a_subset_reads_only_its_pages(tmp_path):
    """The others are damaged, which a read of them finds."""
    values = np.random.default_rng(0).random((400, 500)) + 1
    store(anndata.AnnData(scipy.sparse.csr_matrix(values)), path := tmp_path / "a.tdb")
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(64))
    with pytest.raises(tensordb.CorruptError):
        read(path)
    assert_same(read(path, obs=[399, 0]).X.toarray(), values[[399, 0]])


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.csc_matrix, np.asarray])
def test_backed_and_lazy_matrices(db, tmp_path, small_blocks, form):
    data = anndata.AnnData(form(counts(90, 60)))
    data.raw = data
    backed = anndata.read_h5ad(write(data, tmp_path / "a.h5ad"), backed="r")
    store(backed, db)
    assert_same(read(db), data)
    store(backed[10:20], db, group="view")
    assert_same(read(db, group="view").X, data[10:20].copy().X)
    blocks = dask.array.from_array(counts(90, 60), (40, 25)).map_blocks(form)
    store(anndata.AnnData(blocks), db, group="lazy")
    assert db["lazy/X"].sparse == (form is not np.asarray)
    assert_same(np.asarray(db["lazy/X"]), counts(90, 60))


def test_the_file_of_anndata_0_7(db, labelled):
    store(data := read_old(labelled / "anndata_0.7.8.h5ad"), db)
    assert_same(read(db), data)


def test_results_are_stored_back(db):
    data = sample("abc", "xy")
    data.uns = {"ranks": {"0": [1], "1": [2], "p": None}, "n": {"k": 1}, "kept": None, "e": {}}
    data.obsm["table"] = pd.DataFrame({"u": 1, "v": 2}, data.obs_names)
    store(data, db)
    db.snapshot("before")
    later = read(db, only="obs")[::-1].copy()
    later.obs["score"] = pd.array([0.5, None, 2], "Float32")
    later.uns = {"ranks": {"0": [7, 8]}, "n": 5, "e": "full"}
    later.obsm["table"] = pd.DataFrame({"w": [3, 2, 1]}, later.obs_names)
    store(later, db)
    got = read(db)
    assert_same(got.uns, {"ranks": {"0": [7, 8]}, "n": 5, "kept": None, "e": "full"})
    assert_same(got.obsm["table"], later.obsm["table"][::-1])
    assert_same(got.obs["score"].to_numpy(), np.float32([2, np.nan, 0.5]))
    assert_same(got.X, data.X)
    assert read(db, at="before").uns["n"] == {"k": 1}


def test_modes_and_groups(db):
    first, second = sample("abc", "xy"), sample("de", "yz", 1)
    store(first, db, group="one")
    store(first, db, group="one more")
    with pytest.raises(ValueError, match='mode="w"'):
        store(second, db, group="one")
    with pytest.raises(tensordb.ExistsError):
        store(first, db, group="one", mode="w-")
    store(second, db, group="one", mode="w")
    assert_same(read(db, group="one"), second)
    assert_same(read(db, group="one more/"), first)


def test_appending(db):
    first, second = sample("abc", "xy"), sample("ad", "zyx", 1)
    store(first, db, append_dim="obs", sample="s1")
    with pytest.raises(ValueError, match='join="inner"'):
        store(second, db, append_dim="obs", sample="s2")
    store(second, db, append_dim="obs", join="outer", sample="s2")
    parts = {"s1": first, "s2": second}
    expected = anndata.concat(parts, join="outer", label="sample", index_unique="-")
    assert_same(read(db), expected)
    store(first, db, group="g")
    with pytest.raises(ValueError, match="sample=NAME"):
        store(sample("ad", "xy"), db, group="g", append_dim="obs")
    store(sample("cab", "w"), db, group="g", append_dim="var")
    assert listed(db["g/var"]) == ["x", "y", "w"]
    assert_same(np.asarray(db["g/X"][:, 2]), counts(3, 1)[[1, 2, 0], 0])


def test_what_cannot_be_stored_leaves_nothing(tmp_path):
    for key, value, words in [
        ("when", pd.DataFrame({"day": pd.to_datetime(["2020"])}), "uns/when/day"),
        ("odd", {1: 2}, "no name"),
        ("ragged", [[1], [2, 3]], "uns/ragged"),
        ("thing", object(), "uns/thing"),
    ]:
        data = sample("ab", "x")
        data.uns[key] = value
        with pytest.raises(TypeError, match=words):
            store(data, tmp_path / "a.tdb")
        assert list(tmp_path.iterdir()) == []


def test_without_a_matrix_or_distinct_names(db):
    with pytest.warns(UserWarning, match="not unique"):
        data = anndata.AnnData(obs=pd.DataFrame({"a/b": [1, 2]}, pd.Index(["c", "c"], name="id")))
        store(data, db)
        store(data, db)
        assert_same(read(db), data)
