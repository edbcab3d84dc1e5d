"""xarray's own tests, from its installed package. `./dev xarray` runs them."""

import contextlib
import warnings

import numpy as np
import pytest
import tensordb
import xarray as xr

with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
    from xarray.tests import test_backends
    from xarray.tests import test_duck_array_wrapping as wrapping


def cases(suite):
    """Those that xarray does not expect to fail whatever the array is, with their arguments."""
    for name, test in vars(suite).items():
        marks = {mark.name: mark for mark in getattr(test, "pytestmark", [])}
        if name.startswith("test_") and "xfail" not in marks:
            for arguments in zip(marks["parametrize"].args[1]) if "parametrize" in marks else [()]:
                label = f"{suite.__name__}-{name}{arguments}"
                yield pytest.param(suite, test, arguments, id=label)


@pytest.mark.parametrize(
    ("suite", "test", "arguments"),
    [*cases(wrapping.TestTopLevelMethods), *cases(wrapping.TestDataArrayMethods)],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_wrapping_stays_lazy(suite, test, arguments):
    manager, case = tensordb.xarray.ChunkManager(), suite()
    case.namespace, case.Array = "tensordb", manager.array_cls
    case.constructor = lambda data: manager.from_array(data, data.shape)
    case.x = case.x1 = case.get_test_dataarray()
    case.x2 = case.x1.assign_coords(x=np.arange(2, 7))
    test(case, *arguments)


# These look for what NetCDF's encoding options do to a file, or for that format's limits. A store
# keeps values as they are, and their data must still come back.
OF_NETCDF = """
    append_with_invalid_dim_raises default_fill_value encoding_kwarg encoding_kwarg_dates
    encoding_kwarg_fixed_width_string encoding_same_dtype encoding_unlimited_dims
    roundtrip_cftime_datetime_data roundtrip_mask_and_scale roundtrip_numpy_datetime_data
    roundtrip_string_encoded_characters roundtrip_string_with_fill_value_nchar
    roundtrip_stringdtype_nulls roundtrip_unsigned string_object_warning
""".split()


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
    test_write_store = None  # of xarray's own writers' interface
    test_load_async = None  # needs a plugin

    @pytest.fixture(autouse=True)
    def expect(self, request):
        if request.node.originalname.removeprefix("test_") in OF_NETCDF:
            request.applymarker(pytest.mark.xfail(raises=(Exception, pytest.fail.Exception)))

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
