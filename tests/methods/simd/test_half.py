import numpy as np

from htvw_dask.methods.simd.half import from_half, half_dots, to_half


def test_every_float16_widens_as_in_numpy():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256).T
    np.testing.assert_array_equal(from_half(halves).view(np.int32), halves.astype(np.float32).view(np.int32))


def test_narrowing_rounds_as_in_numpy():
    exact = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32).view(np.uint32)
    around_ties = [exact + np.uint32(step) for step in (0, 1, 0xFFF, 0x1000, 0x1001)]
    subnormal_ties = (np.arange(2048, dtype=np.float32) * np.float32(2**-25)).view(np.uint32)
    anything = np.random.default_rng(0).integers(2**32, size=500_000, dtype=np.uint32)
    floats = np.concatenate([*around_ties, subnormal_ties, anything]).view(np.float32)
    with np.errstate(all="ignore"):
        expected = floats.astype(np.float16)
    found, numbers = to_half(floats), ~np.isnan(floats)
    np.testing.assert_array_equal(found.view(np.uint16)[numbers], expected.view(np.uint16)[numbers])
    assert np.isnan(found[~numbers]).all()


def test_dots_are_those_of_the_widened_rows():
    rng = np.random.default_rng(0)
    rows = (rng.standard_normal((9, 77)) * np.geomspace(1e-7, 10, 9)[:, None]).astype(np.float16)
    vector = rng.standard_normal(77, np.float32)
    np.testing.assert_allclose(half_dots(rows, vector), rows.astype(float) @ vector, rtol=1e-4)
