"""xarray's own tests, from its installed package. `./dev xarray` runs them."""

import asyncio
import contextlib
import importlib.util
import warnings

import numpy as np
import pytest
import tensordb
import xarray as xr

with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
    from xarray.tests import test_backends
    from xarray.tests import test_duck_array_wrapping as wrapping


# xarray marks 7 cases as failing for any array. These 4 do so by leaving out a required argument.
LACK_A_DIMENSION = ["bfill", "ffill", "interpolate_na", "rank"]


def marks_of(name):
    if name in LACK_A_DIMENSION:
        return pytest.mark.xfail(raises=(TypeError, NotImplementedError), strict=True)
    needs_numbagg = name == "rolling_exp_reduce" and not importlib.util.find_spec("numbagg")
    return pytest.mark.skipif(needs_numbagg, reason="xarray needs numbagg for it")


def cases(suite):
    """Every one, with its arguments."""
    for name, test in vars(suite).items():
        marks = {mark.name: mark for mark in getattr(test, "pytestmark", [])}
        if name.startswith("test_"):
            for arguments in zip(marks["parametrize"].args[1]) if "parametrize" in marks else [()]:
                label, own = f"{suite.__name__}-{name}{arguments}", marks_of(name[5:])
                yield pytest.param(suite, test, arguments, id=label, marks=own)


def set_up(suite):
    manager, case = tensordb.xarray.ChunkManager(), suite()
    case.namespace, case.Array = "tensordb", manager.array_cls
    case.constructor = lambda data: manager.from_array(data, data.shape)
    case.x = case.x1 = case.get_test_dataarray()
    case.x2 = case.x1.assign_coords(x=np.arange(2, 7))
    return case


@pytest.mark.parametrize(
    ("suite", "test", "arguments"),
    [*cases(wrapping.TestTopLevelMethods), *cases(wrapping.TestDataArrayMethods)],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_wrapping_stays_lazy(suite, test, arguments):
    test(set_up(suite), *arguments)


@pytest.mark.parametrize("method", LACK_A_DIMENSION)
def test_given_a_dimension_they_stay_lazy(method):
    case = set_up(wrapping.TestDataArrayMethods)
    assert isinstance(getattr(case.x, method)("x").data, case.Array)


# These must fail, and for no change of data: a store keeps values as they are.
OF_NETCDF = {
    "default_fill_value": "wants a _FillValue for floats",
    "encoding_kwarg": "wants float64 narrowed by encoding['dtype']",
    "encoding_kwarg_fixed_width_string": "wants text as characters, by encoding['dtype']",
    "encoding_unlimited_dims": "wants unlimited dimensions recorded",
    "roundtrip_mask_and_scale": "wants floats packed by scale_factor and _FillValue",
    "roundtrip_string_encoded_characters": "wants text as characters, with an _Encoding",
    "roundtrip_string_with_fill_value_nchar": "wants a _FillValue for characters refused",
    "roundtrip_stringdtype_nulls": "wants missing text turned to '', as NetCDF has no other",
    "roundtrip_unsigned": "wants floats packed by _Unsigned and _FillValue",
    "string_object_warning": "wants a warning that lazy text is loaded to find its width",
}


@pytest.fixture(params=["s", "ms", "us", "ns"])
def time_unit(request):
    return request.param


@pytest.fixture(params=[False, True])
def use_dask(request):
    return request.param


class DataChanged(BaseException):
    """No test expects it, and it is no expected failure."""


def changed_in(found, stored):
    def plain(variable):
        values = variable.values
        return variable.copy(data=values.astype(object)) if values.dtype.kind == "T" else variable

    expected = xr.decode_cf(stored.copy(deep=True), decode_coords=False).variables
    return [name for name, x in expected.items() if not found.variables[name].equals(plain(x))]


class TestRoundTrips(test_backends.CFEncodedBase):
    engine = "tensordb"
    file_format = "NETCDF4"  # or the cases of unsigned integers are skipped
    test_write_store = None  # of xarray's own writers' classes, which no public call takes

    @pytest.fixture(autouse=True)
    def expect(self, request):
        if reason := OF_NETCDF.get(request.node.originalname.removeprefix("test_")):
            failures = Exception, pytest.fail.Exception
            request.applymarker(pytest.mark.xfail(reason=reason, raises=failures, strict=True))

    def test_load_async(self):
        asyncio.run(super().test_load_async())

    def test_roundtrip_example_1_netcdf(self):
        """xarray skips it for want of a module "netcdf"."""
        super().test_roundtrip_example_1_netcdf()

    @pytest.mark.parametrize(("decoded", "encoded"), test_backends.MASK_AND_SCALE_DATA)
    @pytest.mark.parametrize("dtype", [np.dtype("f8"), np.dtype("f4")])
    @pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
    def test_what_is_packed_already_stays_so(self, decoded, encoded, dtype, tmp_path):
        """The half of test_roundtrip_mask_and_scale that needs no packing."""
        tensordb.xarray.store(encoded(dtype), path := tmp_path / "x.tdb")
        with self.open(path, decode_cf=False) as found:
            xr.testing.assert_identical(found, encoded(dtype))
        with self.open(path) as found:
            xr.testing.assert_allclose(found, decoded(dtype))
            assert found.x.dtype == decoded(dtype).x.dtype

    def save(self, dataset, path, encoding=None, unlimited_dims=None, **options):
        dataset = dataset.copy()
        for name, own in (encoding or {}).items():
            dataset[name].encoding = own
        tensordb.xarray.store(dataset, path, **options)
        if changed := changed_in(xr.load_dataset(path, engine="tensordb"), dataset):
            raise DataChanged(changed)

    @contextlib.contextmanager
    def open(self, path, **options):
        with xr.open_dataset(path, engine="tensordb", **options) as dataset:
            yield dataset
