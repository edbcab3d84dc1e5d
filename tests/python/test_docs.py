"""Every example in the manual is run. The blocks of a page run in order, in one empty folder."""

import re
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from harness import BUILD, PROGRAM_ENVIRONMENT, ROOT, tool

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run(command, folder):
    environment = {
        **PROGRAM_ENVIRONMENT,
        "PATH": f"{BUILD}:{BUILD / 'examples'}:{PROGRAM_ENVIRONMENT['PATH']}",
        "PYTHONPATH": str(BUILD / "python"),
        "LD_LIBRARY_PATH": str(BUILD),
    }
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
        check=False,
    )


def run_console(text, folder):
    """Each `$ command`, with its continuation lines, is followed by its exact output."""
    for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, output = re.match(r"((?:.*\\\n)*.*\n(?:>.*\n)*)((?s:.*))", entry).groups()
        command = re.sub(r"^> ?", "", command, flags=re.MULTILINE)
        assert run(["bash", "-c", command], folder).stdout.rstrip() == output.rstrip(), command


def run_program(command, folder):
    done = run(command, folder)
    assert done.returncode == 0, done.stdout


def run_c(text, folder):
    (folder / "example.c").write_text(text)
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}", f"-L{BUILD}"]
    run_program(["cc", *flags, "example.c", "-ltensordb", "-o", "example"], folder)
    run_program(["./example"], folder)


@pytest.mark.plain_only
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path):
    text = page.read_text()
    if page.name == "README.md":
        demo(tmp_path)  # which leaves sst.nc
    for language, block in BLOCK.findall(text):
        assert language in ("console", "python", "c", "sh", "text", "cmake"), block
        if language == "console":
            run_console(block, tmp_path)
        elif language == "python":
            (tmp_path / "example.py").write_text(block)
            run_program([sys.executable, "example.py"], tmp_path)
        elif language == "c":
            run_c(block, tmp_path)
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", text))
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", prose):
        assert (page.parent / target).exists(), target


def test_the_c_examples(tmp_path):
    def output_of(name):
        return run([name], tmp_path).stdout

    assert output_of("open_store") == "grid\n"
    assert output_of("query_slice") == "14 10\n22 18\n"
    assert output_of("update") == "committed\n"
    assert "a cell would go negative" in output_of("update")
    assert output_of("query_slice") == "14 10\n12 8\n"
    assert output_of("reduce_large") == f"{2 * (79 / 80) ** 0.5:.2f}\n"


def test_the_climatology_example(tmp_path):
    values = np.random.default_rng(0).normal(290, 2, (800, 3)).astype("f4")
    coords = {"time": xr.date_range("2000-06-01", periods=800), "lat": [-40.0, 0.0, 20.0]}
    sst = xr.DataArray(values, coords, name="sst")
    sst.to_netcdf(tmp_path / "sst.nc")
    tool("import", tmp_path / "example.tdb", tmp_path / "sst.nc")
    months = sst.sel(time=slice("2001", "2002-03"), lat=slice(-30, 30)).groupby("time.month")
    anomaly = months - months.mean()
    expected = [anomaly.std(), anomaly.rolling(time=30).mean().max()]
    found = re.findall(r"[\d.]+(?= K)", run(["climatology"], tmp_path).stdout)
    np.testing.assert_allclose(np.float64(found), expected, atol=1e-3)


def demo(folder, *file):
    done = run([ROOT / "scripts" / "demo", BUILD / "tensordb", *file], folder)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.plain_only
def test_the_demo_on_made_up_data_and_on_a_users_file(tmp_path):
    (tmp_path / "sst.nc").write_text("mine")
    assert "time.month" in demo(tmp_path)
    assert (tmp_path / "sst.nc").read_text() == "mine"
    np.save(tmp_path / "my `x`.npy", [[1, 2], [3, 5]])
    assert "\n2.75\n" in demo(tmp_path, "my `x`.npy")


@pytest.mark.plain_only
@pytest.mark.parametrize(
    ("file", "shown"),
    [
        ("netcdf/iris_ostia_monthly.nc", "time.month"),
        ("netcdf/iris_ostia_monthly.nc", '.sel(time="2006-04-16")'),
        ("netcdf/iris_nemo_1m_20150101-20150201_grid-T.nc", "nanmean(tos)"),
        ("tns/splatt_med5.tns", "nanpercentile"),
        ("labelled/10x_v3", ".sel("),
        ("labelled/anndata_0.7.8.h5ad", ".sel("),
        ("csv/winequality-red.csv", "nanpercentile"),
        ("mtx/nist_mhd1280b.mtx", "nanpercentile"),
        ("npy/ndarray_example_bool_standard.npy", "nanpercentile"),
        ("npy/npyio_data_float64_scalar_corder.npy", "nanpercentile"),
        ("safetensors/cpp_model.safetensors", "nanpercentile"),
    ],
)
def test_the_demo_on_real_files(data, tmp_path, file, shown):
    assert shown in demo(tmp_path, data / file)
