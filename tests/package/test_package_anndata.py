"""AnnData and 10x Genomics, against anndata, h5py and SciPy."""

import gzip
import shutil
import warnings

import anndata
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import tensordb
from doors import Refused, listed

CELLS, GENES = 7, 5


def counts(rows, columns, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).poisson(0.8, (rows, columns)).astype(dtype)


def frame(names):
    def cycle(*values):
        return [values[i % len(values)] for i in range(len(names))]

    columns = {
        "type": pd.Categorical(cycle("T", "B", None), ["T", "unused", "B"]),
        "stage": pd.Categorical(cycle("late", "early"), ["late", "early"], ordered=True),
        "dose": pd.Categorical(cycle(10, None, 5), pd.Index([10, 7, 5], "int32"), ordered=True),
        "rate": pd.Categorical(cycle(0.5, 0.1)),
        "treated": pd.Categorical(cycle(True, False)),
        "n": pd.array(cycle(1, None, -3), "Int16"),
        "full": pd.array(cycle(1, 2), "UInt8"),
        "huge": pd.array(cycle(2**62 + 1, None), "Int64"),
        "flag": pd.array(cycle(True, None, False), "boolean"),
        "note": pd.array(cycle("é", None, ""), "string"),
        "id": [f"id {name}" for name in names],
        "keep": cycle(True, False, True),
        "a_score": np.float32(cycle(0.25, np.nan)),
    }
    return pd.DataFrame(columns, index=names)


def everything():
    obs, var = frame([f"c{i}" for i in range(CELLS)]), frame([f"g{i}" for i in range(GENES)])
    obs.index.name = "barcode"
    records = np.array([("g1", 0.5), ("g0", 1.5)], [("T/NK", "O"), ("B", "f4")])
    table = pd.DataFrame({"z": [1, 2], "a": pd.Categorical(["x", "y"])}, index=["p", "q"])
    data = anndata.AnnData(
        scipy.sparse.csr_matrix(counts(CELLS, GENES)),
        obs,
        var,
        uns={
            "log1p": {"base": None},
            "deep": {"er": {"n": 3, "x": 0.5, "yes": True, "s": "é"}, "empty": {}},
            "deep-end": np.arange(6).reshape(2, 3),
            "colors": np.array(["#fff", "#000"], object),
            "ranks": records,
            "table": table,
            "graph": scipy.sparse.csr_matrix(np.eye(2)),
        },
        layers={
            "dense": counts(CELLS, GENES, 1, "i4"),
            "csc": scipy.sparse.csc_matrix(counts(CELLS, GENES, 2)),
        },
        obsm={"X_pca": counts(CELLS, 3, 3), "table": obs[["type", "n", "keep"]].copy()},
        varm={"PCs": scipy.sparse.csr_matrix(counts(GENES, 3, 4))},
        obsp={"near": scipy.sparse.csr_matrix(counts(CELLS, CELLS, 5))},
        varp={"corr": counts(GENES, GENES, 6)},
    )
    wider = frame([f"g{i}" for i in range(GENES + 2)])
    data.raw = anndata.AnnData(
        counts(CELLS, GENES + 2), obs[[]], wider, varm={"m": counts(GENES + 2, 2)}
    )
    return data


def write(data, path, **options):
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(path, convert_strings_to_categoricals=False, **options)
    return path


def read(path):
    """Any warning would be of an element without its encoding, or an index that is not text."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return anndata.read_h5ad(path)


def read_old(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return anndata.read_h5ad(path)


def assert_same(got, expected, where=""):
    if isinstance(expected, anndata.AnnData | anndata.Raw):
        parts = ["X", "var", "varm"]
        if isinstance(expected, anndata.AnnData):
            parts += ["obs", "obsm", "obsp", "varp", "layers", "uns", "raw"]
        for part in parts:
            assert_same(getattr(got, part), getattr(expected, part), f"{where}/{part}")
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(
            got, expected, obj=where, check_exact=True, check_column_type=False
        )
    elif scipy.sparse.issparse(expected):
        assert got.format == expected.format, where
        assert_same(got.toarray(), expected.toarray(), where)
    elif hasattr(expected, "keys"):
        assert set(got) == set(expected), where
        for key in expected:
            assert_same(got[key], expected[key], f"{where}/{key}")
    else:
        np.testing.assert_array_equal(got, expected, where, strict=True)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write(everything(), tmp_path_factory.mktemp("anndata") / "a.h5ad")


@pytest.fixture(scope="module")
def data(path):
    return read(path)


@pytest.mark.parametrize(
    "form, compression", [(scipy.sparse.csc_matrix, "gzip"), (np.asarray, "lzf")]
)
def test_other_forms_of_x(db, tmp_path, form, compression):
    data = anndata.AnnData(form(counts(CELLS, GENES)))
    db.import_file(write(data, tmp_path / "a.h5ad", compression=compression))
    db.export(tmp_path / "b.h5ad")
    assert_same(read(tmp_path / "b.h5ad"), data)


def test_lzf_is_read_through_both_doors(door, tmp_path):
    data = anndata.AnnData(scipy.sparse.csr_matrix(counts(CELLS, GENES)))
    door.load(write(data, tmp_path / "a.h5ad", compression="lzf"))
    assert_same(read(door.save(tmp_path / "b.h5ad")), data)


def test_a_gap_among_large_integers_is_appended_as_a_gap(door, tmp_path):
    ids = pd.DataFrame({"id": pd.array([2**60 + 1, 2**60 + 3, None], "Int64")}, list("abc"))
    for part in ids[:1], ids[1:]:
        data = anndata.AnnData(np.ones((len(part), 1)), part)
        door.load(write(data, tmp_path / "a.h5ad"), append=True)
    pd.testing.assert_frame_equal(read(door.save(tmp_path / "b.h5ad")).obs, ids)


@pytest.mark.parametrize("large", [[2**60 + 1, None], [2**60, None], [2**60 + 1, 5]])
@pytest.mark.parametrize("step", [1, -1])
def test_large_integers_are_not_appended_to_floats(door, tmp_path, large, step):
    first, second = [
        pd.DataFrame({"id": pd.array(values, "Int64")}, list(cells))
        for values, cells in ((large, "ab"), ([1, None], "cd"))
    ][::step]
    door.load(write(anndata.AnnData(np.ones((2, 1)), first), tmp_path / "a.h5ad"))
    more = write(anndata.AnnData(np.ones((2, 1)), second), tmp_path / "b.h5ad")
    with pytest.raises(Refused, match=r"obs/id.*float64"):
        door.load(more, append=True)
    pd.testing.assert_frame_equal(read(door.save(tmp_path / "c.h5ad")).obs, first)


@pytest.mark.parametrize(
    ("more", "kept"), [([None, 2**60 + 3], 2**60 + 3), ([None, 1], None)], ids=["fit", "floats"]
)
def test_an_outer_join_marks_its_gaps_among_large_integers(door, tmp_path, more, kept):
    def genes(values, names):
        return pd.DataFrame({"id": pd.array(values, "Int64")}, list(names))

    for cell, var in ("x", genes([2**60 + 1, None], "ab")), ("y", genes(more, "cd")):
        data = anndata.AnnData(np.ones((1, 2)), pd.DataFrame(index=[cell]), var)
        door.load(write(data, tmp_path / "a.h5ad"), append=True, join="outer")
    expected = genes([2**60 + 1, None, None, kept], "abcd")
    pd.testing.assert_frame_equal(read(door.save(tmp_path / "b.h5ad")).var, expected)


def test_everything_goes_in_and_out(door, db, tmp_path, path, data):
    assert door.load(path) == ""
    assert_same(read(door.save(tmp_path / "b.h5ad")), data)

    assert db["X"].dims == db["raw/X"].dims == ("obs", "var")
    assert listed(db["obs"]) == list(data.obs_names)
    assert listed(db["raw/X"].coords["var"]) == list(data.raw.var_names)
    assert listed(db["obs/type"][:3]) == ["T", "B", None]
    np.testing.assert_array_equal(db["obs/dose"][:3], [10, np.nan, 5])
    np.testing.assert_array_equal(db["obs/n"][:3], [1, np.nan, -3])
    assert_same(np.asarray(db["X"].sel(var=["g3", "g1"])), counts(CELLS, GENES)[:, [3, 1]])


def test_plain_hdf5_holds_such_a_store(db, tmp_path, path):
    db.import_file(path)
    db.export(tmp_path / "a.h5")
    with tensordb.open(tmp_path / "other.tdb") as other:
        other.import_file(tmp_path / "a.h5")
        assert list(other) == list(db) and listed(other["X"].coords["obs"]) == listed(db["obs"])


def test_netcdf_holds_it_too(db, tmp_path, path, data):
    db.import_file(path, only="X,obs/id,raw/")
    db.export(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert list(file["obs_group/id"][:]) == list(data.obs["id"])
        assert list(file["raw/var"][:]) == list(data.raw.var_names)


def test_the_file_of_anndata_0_7(door, labelled, tmp_path):
    assert door.load(labelled / "anndata_0.7.8.h5ad") == ""
    assert_same(read(door.save(tmp_path / "b.h5ad")), read_old(labelled / "anndata_0.7.8.h5ad"))


def test_records_of_anndata_0_6(db, tmp_path):
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["X"] = counts(2, 3)
        file["obs"] = np.array(
            [("a", 1, 0.5), ("b", 0, 2)], [("index", "S4"), ("kind", "i1"), ("n", "f4")]
        )
        file["var"] = np.array([("x",), ("y",), ("z",)], [("index", "S1")])
        file["obsm"] = np.array([([1, 2],), ([3, 4],)], [("X_pca", "f4", (2,))])
        file["raw.X"] = counts(2, 3, 1)
        file["uns/kind_categories"] = np.array(["T", "B"], "S")
        file["raw.var"] = file["var"][...]
    db.import_file(tmp_path / "a.h5ad")
    db.export(tmp_path / "b.h5ad")
    back = read(tmp_path / "b.h5ad")
    assert list(back.obs["kind"]) == ["B", "T"] and list(back.obs) == ["kind", "n"]
    assert (list(back.obs_names), list(back.raw.var_names), back.uns) == (
        ["a", "b"],
        ["x", "y", "z"],
        {},
    )
    assert_same(back.obsm["X_pca"], np.float32([[1, 2], [3, 4]]))
    assert_same(back.raw.X, counts(2, 3, 1))


def test_exports_of_parts(door, db, tmp_path, path, data):
    for prefix in "one/", "two/":
        door.load(path, prefix=prefix)
    assert_same(read(door.save(tmp_path / "group.h5ad", "two/")), data)
    with pytest.raises(Refused, match="one dataset"):
        door.save(tmp_path / "both.h5ad")

    def bare(part, matrix):
        return anndata.AnnData(matrix, part.obs, part.var)

    layer = read(door.save(tmp_path / "layer.h5ad", "one/layers/dense"))
    assert_same(layer, bare(data, data.layers["dense"]))
    chosen = data[(data.obs["type"] == "T").to_numpy(), 1:].copy()
    query = '`one/X`[`one/obs/type` == "T"][:, 1:]'
    assert_same(read(door.save_query(tmp_path / "some.h5ad", query)), bare(chosen, chosen.X))


def test_a_value_of_python_has_its_columns(db, tmp_path, path, data):
    db.import_file(path)
    db.export(tmp_path / "b.h5ad", np.log1p(db["X"][db["obs/keep"]]).sel(var=["g3", "g0"]))
    chosen = data[data.obs["keep"].to_numpy(), ["g3", "g0"]].copy()
    back = read(tmp_path / "b.h5ad")
    np.testing.assert_allclose(back.X.toarray(), np.log1p(chosen.X.toarray()), 1e-6)
    assert_same({"obs": back.obs, "var": back.var}, {"obs": chosen.obs, "var": chosen.var})


def test_other_tensors_find_their_place(db, tmp_path, path):
    db["m"] = counts(3, 2)
    db.export(tmp_path / "bare.h5ad")
    assert_same(read(tmp_path / "bare.h5ad"), anndata.AnnData(counts(3, 2)))
    db.import_file(path, only="X")
    x, values = db["X"], counts(CELLS, GENES)
    db.update({"total": x.sum(axis=1), "twice": x * 2})
    db.export(tmp_path / "b.h5ad")
    back = read(tmp_path / "b.h5ad")
    assert_same(back.obs["total"].to_numpy(), values.sum(axis=1))
    assert_same(back.layers["twice"].toarray(), values * 2)
    assert_same(back.uns["m"], counts(3, 2))
    with pytest.raises(tensordb.Error, match="'obs/total': its labels are not those of 'obs'"):
        db.export(tmp_path / "c.h5ad", {"X": x, "obs/total": db["total"][::-1]})


def test_edited_columns_are_exported_as_they_are(db, tmp_path, path):
    db.import_file(path)
    db["obs/n"][0] = 0.5
    db["obs/dose"][0] = 99
    db.export(tmp_path / "b.h5ad")
    obs = read(tmp_path / "b.h5ad").obs
    assert obs["n"].iloc[0] == obs["dose"].iloc[0] - 98.5 == 0.5
    assert list(obs["dose"].cat.categories) == [10, 7, 5, 99]


@pytest.mark.parametrize("shape", [(0, 3), (2, 0)])
def test_an_empty_axis(db, tmp_path, shape):
    data = read(
        write(anndata.AnnData(scipy.sparse.csr_matrix(shape, dtype="f4")), tmp_path / "a.h5ad")
    )
    db.import_file(tmp_path / "a.h5ad")
    db.export(tmp_path / "b.h5ad")
    assert_same(read(tmp_path / "b.h5ad"), data)


def test_only_takes_several_names_and_their_coordinates(door, db, path):
    door.load(path, only=["obs/type,obsm/table/", "raw/X"], prefix="a/")
    door.load(path, only="X", name="counts", dtype="int16", prefix="b/")
    table = [f"a/obsm/table/{name}" for name in ("keep", "n", "type")]
    assert list(db) == [
        "a/obs",
        "a/obs/type",
        *table,
        "a/raw/X",
        "a/raw/var",
        "b/counts",
        "b/obs",
        "b/var",
    ]
    assert db["b/counts"].dtype == np.int16
    with pytest.raises(Refused, match="no array named 'obs/typo'; did you mean 'obs/type'"):
        door.load(path, only=["X", "obs/typo"])


def test_a_lost_main_array_fails_the_import(door, db, tmp_path, path):
    path = shutil.copy(path, tmp_path)
    with h5py.File(path, "a") as file:
        shape = file["X/data"].shape
        del file["X/data"]
        file.create_dataset("X/data", shape, "f4", compression=399, allow_unknown_filter=True)
    for options in {}, {"format": "hdf5", "only": "X,obs/keep"}:
        with pytest.raises(Refused, match="'X' needs HDF5's filter 399"):
            door.load(path, **options)
        assert not list(db)
    door.load(path, only="obs/keep")
    assert list(db) == ["obs", "obs/keep"]


@pytest.mark.parametrize("chunks, memory", [(None, 1 << 17), (11, 1 << 17), (1000, 1 << 28)])
def test_rows_in_any_order(tmp_path, chunks, memory):
    """Short rows are sorted as they come, and long ones are checked first."""
    random = np.random.default_rng(0)
    width = 50_000
    for name, longest in {"rising": 0, "shuffled": 1}.items():
        rows = [random.integers(0, width, n) for n in random.choice([0, 1, 30, 200], 300)]
        rows[5:8] = [np.arange(0, width, 2), np.arange(1, width, 3), [4, 4, 3, 4]]
        rows[5] = rows[5][::-1] if longest else rows[5]
        indices = np.concatenate(rows).astype("i4")
        parts = random.integers(1, 9, len(indices)), indices, np.cumsum([0, *map(len, rows)])
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_group(name).attrs.update(
                {"encoding-type": "csr_matrix", "shape": (300, width)}
            )
            for key, part in zip(["data", "indices", "indptr"], parts, strict=True):
                file[name].create_dataset(
                    key, data=part, chunks=chunks and (chunks,), maxshape=chunks and (None,)
                )
        with tensordb.open(tmp_path / "x.tdb", memory=memory) as db:
            db.import_file(tmp_path / "a.h5")
            db.export(tmp_path / "b.h5ad", name)
        expected = scipy.sparse.csr_matrix(parts, (300, width))
        back = read(tmp_path / "b.h5ad").X
        assert back.has_canonical_format and (back != expected).nnz == 0


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.csc_matrix, np.asarray])
def test_a_backed_matrix_is_a_source(db, tmp_path, form, monkeypatch):
    monkeypatch.setattr(tensordb._entries, "BATCH", 4)
    values = counts(CELLS, GENES)
    backed = anndata.read_h5ad(write(anndata.AnnData(form(values)), tmp_path / "a.h5ad"), "r")
    db["X"] = backed.X
    twice = db["X"] + backed.X
    backed.file.close()
    assert_same(np.asarray(twice), values * 2)


# 10x Genomics


def write_tenx(path, values, barcodes, symbols, ids):
    """The form follows the name."""
    matrix = scipy.sparse.csc_matrix(values.T.astype("i4"))
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            group = file.create_group("matrix" if path.stem.endswith("3") else "hg19")
            group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
            group.update(shape=matrix.shape, barcodes=np.array(barcodes, "S"))
            keys = (
                ["features/name", "features/id"]
                if path.stem.endswith("3")
                else ["gene_names", "genes"]
            )
            group.update({keys[0]: np.array(symbols, "S"), keys[1]: np.array(ids, "S")})
        return path
    path.mkdir()
    scipy.io.mmwrite(path / "GSM1_matrix.mtx", matrix)
    (path / "GSM1_barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(barcodes).encode()))
    lines = [f"{one}\t{symbol}\r\n" for one, symbol in zip(ids, symbols, strict=True)]
    (path / "GSM1_genes.tsv").write_text("".join(lines))
    return path


@pytest.mark.parametrize("name", ["10x_v3.h5", "10x_v3"])
def test_the_sample_of_10x(door, db, labelled, tmp_path, name):
    assert door.load(labelled / name) == ""
    back = read(door.save(tmp_path / "b.h5ad"))
    folder = labelled / "10x_v3"
    genes = pd.read_csv(folder / "features.tsv.gz", sep="\t", header=None)
    expected = scipy.io.mmread(folder / "matrix.mtx.gz").T.tocsr().astype("f4")
    assert_same(back.X, scipy.sparse.csr_matrix(expected))
    assert list(back.obs_names) == list(pd.read_csv(folder / "barcodes.tsv.gz", header=None)[0])
    assert list(back.var)[:2] == ["gene_ids", "feature_types"]
    found = [back.var["gene_ids"], back.var_names, back.var["feature_types"]]
    assert [list(column) for column in found] == [list(genes[i]) for i in range(3)]
    assert_same(np.asarray(db["X"].sel(var=[genes[1][9]])), expected[:, [9]].toarray())


@pytest.mark.filterwarnings("ignore:Suffix used")
@pytest.mark.parametrize("kind", ["v3.h5", "v2.h5", "folder"])
def test_two_samples_of_10x(door, db, tmp_path, kind):
    symbols, ids = np.array(["A", "B", "A", "A-1"]), np.array(["e0", "e1", "e2", "e3"])
    first, second, order = counts(2, 4), counts(3, 4, 1) + 1, [2, 3, 1, 0]
    write_tenx(tmp_path / f"a{kind}", first, ["AC-1", "GT-1"], symbols, ids)
    write_tenx(
        tmp_path / f"b{kind}",
        second[:, order],
        ["TT-1", "AC-1", "CC-1"],
        symbols[order],
        ids[order],
    )
    door.load(tmp_path / f"a{kind}", prefix="plain/")
    assert listed(db["plain/var"]) == list(anndata.utils.make_index_unique(pd.Index(symbols)))
    with pytest.raises(Refused, match=r"AC-1.*name of its sample"):
        door.load(tmp_path / f"b{kind}", prefix="plain/", append=True)
    assert db["plain/X"].shape == (2, 4)

    for sample in "ab":
        door.load(tmp_path / f"{sample}{kind}", append=True, sample=sample)
    assert_same(np.asarray(db["X"]), np.vstack([first, second]))
    assert listed(db["obs"]) == ["AC-1-a", "GT-1-a", "TT-1-b", "AC-1-b", "CC-1-b"]
    assert (listed(db["obs/sample"]), listed(db["var/gene_ids"])) == (list("aabbb"), list(ids))


def test_two_samples_of_anndata(door, db, tmp_path, path, data):
    first, second = data, data[::-1, ::-1].copy()
    second.obs_names = [f"d{i}" for i in range(CELLS)]
    second.obs_names.name = "barcode"
    second.obs["type"] = second.obs["type"].cat.set_categories(["B", "new", "T"])
    door.load(path)
    notes = door.load(write(second, tmp_path / "b.h5ad"), append=True)
    assert "obsp/near" in notes
    back = read(door.save(tmp_path / "c.h5ad"))
    expected = anndata.concat([first, second])
    assert_same(back.X, expected.X)
    assert_same(back.var, first.var)
    assert_same(back.obs.astype(object), expected.obs.astype(object))


@pytest.mark.parametrize(
    ("line", "ids"),
    [
        ("{symbol}", "symbol"),
        ("{symbol}\t{symbol}", "symbol"),
        ("{symbol}\tGene Expression", "symbol"),
        ("{id},{symbol},Gene Expression", "id"),
        ("{symbol}\t{id}", "id"),
        ("{symbol};{entrez};Gene Expression", "entrez"),
        ("{entrez}\t{symbol}", "entrez"),
        ('"{row}"\t"{id}"\t"{symbol}"', "id"),
        ("{index},{symbol},{id},Gene Expression", "id"),
    ],
)
def test_gene_lists_that_r_or_pandas_wrote(db, tmp_path, line, ids):
    genes = pd.DataFrame({"symbol": ["CD3E", "ENSG00000238009", "MS4A1"], "row": [1, 2, 3]})
    genes["id"] = ["ENSG00000198851.9", "ENSG00000238009", "ENSG00000156738"]
    genes["entrez"] = ["916", "100996442", "931"]
    folder = write_tenx(tmp_path / "s", counts(2, 3), ["1\tAC-1", "2\tGT-1"], [], [])
    rows = genes.reset_index().to_dict("records")
    (folder / "GSM1_genes.tsv").write_text("\n".join(line.format(**row) for row in rows))
    db.import_file(folder)
    assert listed(db["obs"]) == ["AC-1", "GT-1"]
    assert (listed(db["var"]), listed(db["var/gene_ids"])) == (list(genes.symbol), list(genes[ids]))
    assert ("var/feature_types" in db) == ("Gene Expression" in line)
    assert not [name for name in db if "column" in name]


def test_a_folder_with_cells_as_rows(db, tmp_path):
    db.import_file(write_tenx(tmp_path / "s", counts(2, 3).T, ["AC-1", "GT-1"], "ABC", "abc"))
    assert_same(np.asarray(db["X"]), counts(2, 3))


def test_samples_stay_with_their_files(db, tmp_path):
    paths = [write_tenx(tmp_path / name, counts(1, 2), [name.upper()], "AB", "ab") for name in "yx"]
    db.import_file(paths, if_exists="append", sample=["y", "x"])
    assert listed(db["obs"]) == ["Y-y", "X-x"]


def test_faults_in_a_folder(db, tmp_path):
    folder = write_tenx(tmp_path / "s", counts(2, 2), ["AC-1", "GT-1"], ["A", "B"], ["e0", "e1"])
    genes = folder / "GSM1_genes.tsv"
    for text, message in {
        "id\tname\ne0\tA\ne1\tB\n": "3 genes are listed, and the matrix has 2",
        "e0\tA\ne1\n": "GSM1_genes.tsv: line 2: it has 1 column",
        "chr1\t10\t20\nchr1\t30\t40\n": "as in a BED file",
        "": "is empty",
    }.items():
        genes.write_text(text)
        with pytest.raises(tensordb.Error, match=message):
            db.import_file(folder)
        with pytest.raises(tensordb.Error, match=message):
            db.import_file(folder, only="var")
    genes.write_text('e0;"A"\ne1;"B"\n')
    (folder / "GSM2_matrix.mtx.gz").touch()
    with pytest.raises(tensordb.Error, match="several matrices"):
        db.import_file(folder)
    db.import_file(folder / "GSM1_matrix.mtx", format="10x")
    assert_same(np.asarray(db["X"].sel(var=["A", "B"])), counts(2, 2))


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_replacing_leaves_nothing_of_an_old_entry(door, tmp_path, name):
    def load(folder, uns, columns):
        adata = anndata.AnnData(counts(2, 2), uns=uns)
        adata.obsm["table"] = pd.DataFrame(dict.fromkeys(columns, (1, 2)), adata.obs_names)
        (tmp_path / folder).mkdir()
        path = tmp_path / folder / name
        adata.write_zarr(path) if name.endswith("zarr") else adata.write_h5ad(path)
        door.load(path, replace=True, prefix="g/")

    others = {"other": 1, "nothing": None, "empty": {}}
    old = {"run": {"k": 5, "seed": 1, "none": None, "deep": {"x": 1}}, "was": {"a": 1}, "is": 2}
    new = {"run": {"k": 6}, "was": 3, "is": {"b": 4}, "unset": None}
    load("old", old | others, "ab")
    load("new", new, "b")
    back = anndata.read_h5ad(door.save(tmp_path / "back.h5ad", "g/"))
    assert back.uns == new | others
    assert list(back.obsm["table"]) == ["b"]
