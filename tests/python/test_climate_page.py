"""What the commands of docs/climate.md store, against xarray and NumPy."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from harness import ROOT, Store
from numpy.testing import assert_allclose
from test_docs import BLOCK, run_console


@pytest.mark.plain_only
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_results_agree_with_xarray(tmp_path):
    for _, block in BLOCK.findall((ROOT / "docs" / "climate.md").read_text()):
        run_console(block, tmp_path)
    with Store(tmp_path / "sea.tdb", writes=False) as store:
        names = "sst basin normals anomaly smooth warm regional series eofs variances".split()
        ours = {name: store.query(name) for name in names}
    days = pd.date_range("2001-01-01", periods=len(ours["sst"]))
    sst = xr.DataArray(ours["sst"].astype("f8"), {"time": days}, ("time", "lat", "lon"))
    anomaly = sst.groupby("time.month") - sst.groupby("time.month").mean()
    for name, expected in {
        "normals": sst.groupby("time.dayofyear").mean(),
        "anomaly": anomaly,
        "smooth": anomaly.rolling(time=30, center=True).mean(),
        "warm": np.percentile(sst, 90, axis=0),
        "regional": sst.groupby(xr.DataArray(ours["basin"], dims=("lat", "lon"))).mean(),
    }.items():
        assert_allclose(ours[name], expected, atol=1e-5, err_msg=name)

    sea = ~np.isnan(ours["basin"])
    centred = (anomaly - anomaly.mean("time")).values[:, sea]
    squares, vectors = np.linalg.eigh(centred @ centred.T)
    assert_allclose(ours["variances"], squares[:-11:-1] / (len(days) - 1), rtol=1e-4)
    leading = vectors[:, -2:] @ (vectors[:, -2:].T @ centred)
    assert_allclose(ours["series"][:, :2] @ ours["eofs"][:2, sea], leading, atol=1e-4)
    assert np.isnan(ours["eofs"][:, ~sea]).all()
    assert (tmp_path / "eof.png").read_bytes().startswith(b"\x89PNG")
