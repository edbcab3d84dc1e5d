"""The newest wheel of `./dev wheel`, installed in a Debian root that has only Python.

TENSORDB_CLEAN_ROOT names a folder for that root. debootstrap fills it once, and the tests use a
copy. They need to run as root.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from servers import Server

ROOT = Path(__file__).resolve().parents[2]
CLEAN = os.environ.get("TENSORDB_CLEAN_ROOT")
NEIGHBOURS = ["h5py", "netCDF4", "pycurl"]
MANYLINUX = {"libc", "libm", "libdl", "libpthread", "libresolv", "libz", "libgcc_s", "libstdc++"}
A = np.random.default_rng(1).normal(size=(200, 90))

pytestmark = pytest.mark.skipif(not CLEAN, reason="run ./dev wheel, and set TENSORDB_CLEAN_ROOT")


class System:
    """Programs run in /work, and see nothing of the host but its network."""

    def __init__(self, root):
        self.root, self.folder = root, root / "work"

    def run(self, *command):
        enter = [shutil.which("unshare"), "--mount-proc", f"--root={self.root}", "--wd=/work"]
        environment = {"PATH": "/venv/bin:/usr/bin"}
        done = subprocess.run([*enter, *command], env=environment, text=True, capture_output=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    def python(self, program):
        return self.run("python", "-c", textwrap.dedent(program))

    def install(self, *names):
        self.run("pip", "install", "--no-index", "--no-compile", "--find-links=wheels", *names)

    def query(self, store, expression):
        self.python(f"""
            import numpy, tensordb
            with tensordb.open({store!r}) as db, db.read() as tx:
                numpy.save("answer.npy", tx.query({expression!r}).compute())""")
        return np.load(self.folder / "answer.npy")


@pytest.fixture(scope="module")
def wheel():
    return max(ROOT.glob("dist/tensordb-*-abi3-manylinux*.whl"), key=os.path.getmtime)


@pytest.fixture(scope="module")
def system(wheel, tmp_path_factory):
    if not Path(CLEAN, "usr/bin/python3").exists():
        suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
        subprocess.check_call(
            ["debootstrap", "--variant=minbase", "--include=python3-venv", suite, CLEAN]
        )
    made = System(tmp_path_factory.mktemp("wheel") / "root")
    subprocess.check_call(["cp", "--archive", CLEAN, made.root])
    made.folder.mkdir()
    made.run("python3", "-m", "venv", "/venv")
    version = made.run("python", "--version").split()[1]
    download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--dest=wheels"]
    subprocess.check_call(
        [*download, f"--python-version={version}", wheel, *NEIGHBOURS], cwd=made.folder
    )
    made.install(f"wheels/{wheel.name}")
    assert re.findall(r"^\w+", made.run("pip", "freeze"), re.M) == ["numpy", "tensordb"]

    with netCDF4.Dataset(made.folder / "a.nc", "w") as file:
        axes = [file.createDimension(name, size) for name, size in zip("yx", A.shape)]
        file.createVariable("a", "f8", axes, zlib=True)[:] = A
    made.run("tensordb", "import", "a.tdb", "a.nc")
    made.python("import tensordb; tensordb.open('a.tdb').backup('sealed.tdb', sealed=True)")
    yield made
    shutil.rmtree(made.root)


def test_netcdf_is_imported_and_exported(system):
    np.testing.assert_array_equal(system.query("a.tdb", "a"), A)
    system.run("tensordb", "export", "a.tdb", "out.nc")
    with netCDF4.Dataset(system.folder / "out.nc") as file:
        np.testing.assert_array_equal(file["a"][:], A)


def test_sparse_matrices_are_multiplied(system):
    s = scipy.sparse.random_array((300, 200), density=0.02, rng=2)
    scipy.io.mmwrite(system.folder / "s.mtx", s)
    system.run("tensordb", "import", "s.tdb", "s.mtx")
    system.run("tensordb", "exec", "s.tdb", "product = s @ s.T")
    system.run("tensordb", "export", "s.tdb", "product.mtx", "product")
    product = scipy.io.mmread(system.folder / "product.mtx")
    np.testing.assert_allclose(product.toarray(), (s @ s.T).toarray())


def test_singular_values(system):
    system.run("tensordb", "exec", "a.tdb", "_, values, _ = svd(a)")
    np.testing.assert_allclose(system.query("a.tdb", "values"), np.linalg.svdvals(A))


def test_a_url_is_read(system):
    with Server(system.folder) as server:
        np.testing.assert_array_equal(system.query(f"{server.url}/sealed.tdb", "a"), A)


@pytest.fixture
def without_certificates(system):
    """pip needs them back."""
    etc = system.root / "etc"
    (etc / "ssl").rename(etc / "aside")
    yield
    for folder in ("ssl", "pki"):
        shutil.rmtree(etc / folder, ignore_errors=True)
    (etc / "aside").rename(etc / "ssl")


@pytest.mark.usefixtures("without_certificates")
@pytest.mark.parametrize(
    "bundle", ["ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt", "ssl/ca-bundle.pem"]
)
def test_certificates_are_found_where_each_distribution_has_them(system, bundle, tmp_path):
    make = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
        -addext subjectAltName=IP:127.0.0.1 -keyout both.pem -out both.pem"""
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    with Server(system.folder, certificate=tmp_path / "both.pem") as server:
        with pytest.raises(AssertionError, match="certificate"):
            system.run("tensordb", "info", f"{server.url}/sealed.tdb")
        (system.root / "etc" / bundle).parent.mkdir(parents=True)
        shutil.copy(tmp_path / "both.pem", system.root / "etc" / bundle)
        np.testing.assert_array_equal(system.query(f"{server.url}/sealed.tdb", "a"), A)


@pytest.mark.parametrize("order", ["ours(); theirs(); ours()", "theirs(); ours(); theirs()"])
def test_other_copies_of_the_libraries_share_the_process(system, order):
    system.install(*NEIGHBOURS)
    with Server(system.folder) as server:
        system.python(f"""
            import tempfile
            import numpy as np

            a = np.random.default_rng(1).normal(size={A.shape})
            url = "{server.url}/sealed.tdb"

            def ours():
                import tensordb
                folder = tempfile.mkdtemp()
                with tensordb.open(url) as remote, tensordb.open(folder + "/x.tdb") as db:
                    assert np.allclose((remote["a"].T @ remote["a"]).compute(), a.T @ a)
                    db["a"] = a
                    for kind in ("nc", "h5", "npz"):
                        db.export(f"{{folder}}/a.{{kind}}", ["a"])
                        with tensordb.open(f"{{folder}}/{{kind}}.tdb") as again:
                            again.import_file(f"{{folder}}/a.{{kind}}")
                            assert (again["a"].compute() == a).all()

            def theirs():
                import h5py, netCDF4, pycurl, tensordb
                with netCDF4.Dataset("a.nc") as file:
                    assert (file["a"][:] == a).all()
                name = tempfile.mkdtemp() + "/a.h5"
                with h5py.File(name, "w") as file:
                    file.create_dataset("a", data=a, compression="lzf")
                with tensordb.open(name + ".tdb") as db:
                    db.import_file(name)
                    assert (db["a"].compute() == a).all()
                curl = pycurl.Curl()
                curl.setopt(pycurl.URL, url)
                assert curl.perform_rb() == open("sealed.tdb", "rb").read()

            {order}""")


def test_every_library_that_is_opened_at_first_use_is_inside(system):
    """The loader may take from the system only what manylinux promises."""
    (package,) = system.root.glob("venv/lib/*/site-packages/tensordb")
    names = [*package.glob("on_demand/*"), package / "tensordb", package / "_core.abi3.so"]
    assert len(names) > 2
    for name in names:
        found = system.run("ldd", f"/{name.relative_to(system.root)}")
        outside = set(re.findall(r"(\S+)\.so\S* => (?!/venv/)", found))
        assert outside <= MANYLINUX, name


def test_the_notices_are_inside(wheel):
    with zipfile.ZipFile(wheel) as archive:
        about = zipfile.Path(archive, "-".join(wheel.name.split("-")[:2]) + ".dist-info/")
        listed = re.findall(r"^License-File: (.*)", (about / "METADATA").read_text(), re.M)
        texts = {name: (about / "licenses" / name).read_bytes() for name in listed}
    assert texts["LICENSE"] == (ROOT / "LICENSE").read_bytes()
    assert b"OpenLDAP Public License" in texts["carried/liblmdb0"]
    assert b"D. E. Shaw" in texts["carried/librandom123-dev"]
    assert b"LESSER GENERAL PUBLIC" in texts["carried/common-licenses/LGPL-2.1"]
