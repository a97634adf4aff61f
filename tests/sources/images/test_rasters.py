"""Scientific and HDR files give the picture that they hold."""

import io
import json

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from htvw_dask.errors import PhotoError
from htvw_dask.sources.images.decoding import decode
from htvw_dask.sources.images.exif import exif_of
from tests import small

RGB = np.asarray(
    Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype="u1")).resize((64, 48))
)
DEEP, PLANES = RGB.astype("u2") * 16, np.moveaxis(RGB.astype("u2") * 16, 2, 0)
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
GEOTIFF = {"metadata": None, "extratags": [(34735, "H", 4, (1, 1, 0, 0))]}


def as_tiff(values, **options):
    tifffile.imwrite(stream := io.BytesIO(), values, **options)
    return stream.getvalue()


def distance(data, expected=RGB, **options):
    return abs(decode(data, size=256, **options).astype(float) - expected).mean()


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (DEEP, BANDS | {"compression": "lzw", "tile": (16, 16)}),
        (PLANES, BANDS | {"planarconfig": "separate", "compression": "zstd"}),
        (PLANES, {"photometric": "rgb", "planarconfig": "separate"}),
        (np.dstack([RGB, RGB[::-1]]), BANDS),
        (np.dstack([DEEP, DEEP[::-1]]).astype("i2"), BANDS | {"bigtiff": True}),
        ((PLANES / 4080).astype("f4"), BANDS | {"planarconfig": "separate"}),
        (np.stack([PLANES, PLANES[::-1]]), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        (np.stack([PLANES, PLANES[::-1]], 1), {"ome": True, "metadata": {"axes": "CZYX"}}),
        (np.stack([0 * PLANES, PLANES, 0 * PLANES]), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        (PLANES * np.array([16, 1, 2], "u2")[:, None, None], {"imagej": True, "metadata": {"axes": "CYX"}}),
        (DEEP, {"photometric": "rgb", "compression": "jpeg2000"}),
        (RGB, {"photometric": "rgb", "compression": "webp"}),
        (np.dstack([DEEP, DEEP[::-1]]), {}),
        (np.vstack([PLANES, PLANES[:2, ::-1]]), {}),
        (np.dstack([RGB, RGB[::-1, :, 0]]), {"photometric": "rgb"}),
        (np.dstack([DEEP, DEEP[::-1, :, 0]]), {"photometric": "rgb"} | GEOTIFF),
        (PLANES.astype("u2") // 16, {"imagej": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_bands_and_channels_become_colours(values, options):
    assert distance(data := as_tiff(values, **options)) < 1
    assert json.loads(exif_of(data)).items() >= {"width": 64, "height": 48}.items()


@pytest.mark.parametrize(
    ("filler", "kind", "tags"),
    [(65535, "u2", [(42113, "s", 0, "65535")]), (-3.4e38, "f4", []), (np.nan, "f4", [])],
)
def test_no_data_takes_no_part_in_the_scaling(filler, kind, tags):
    values = (DEEP[..., 0] // 4).astype(kind)
    values[:16] = filler
    assert (
        abs(decode(as_tiff(values, extratags=tags), size=256)[16:, :, 0] - RGB[16:, :, 0].astype(float)).max()
        < 2
    )


@pytest.mark.parametrize(
    ("lowest", "span", "kind"),
    [(18, 8, "f4"), (291, 8, "f4"), (-25, 20, "f4"), (0, 1e-4, "f8"), (10**6, 1275, "i4")],
)
def test_measurements_are_stretched_over_their_own_range(lowest, span, kind):
    assert distance(as_tiff((lowest + RGB[..., 0] / 255 * span).astype(kind)), RGB[..., :1]) < 4


def test_bands_can_be_chosen_and_a_run_says_which_it_used(tmp_path):
    data = as_tiff(np.dstack([DEEP[::-1, :, :1], DEEP[..., ::-1]]), **BANDS)
    assert distance(data, bands=(4, 3, 2)) < 1 < distance(data)
    with pytest.raises(PhotoError, match="4 bands"):
        decode(data, size=64, bands=(9,))
    table = small.collection(tmp_path / "photos", 20)
    (table.parent / "photos/000.jpg").write_bytes(data)
    assert any("[1, 2, 3] of 4" in notice for notice in small.run(table, tmp_path / "run").notices)
    before = small.scores(tmp_path / "run")["photos/000.jpg"]
    small.run(table, tmp_path / "run", ["images.bands=[4,3,2]"])
    assert (small.scores(tmp_path / "run")["photos/000.jpg"] != before).any()


def test_a_fourth_band_that_is_called_alpha_masks_only_if_it_is_a_mask():
    infrared = as_tiff(np.dstack([RGB[..., 1:], RGB[::-1, :, 0], RGB[..., 0]]), photometric="rgb", **GEOTIFF)
    assert distance(infrared, bands=(4, 1, 2)) < 1
    assert json.loads(exif_of(infrared))["bands"] == "[1, 2, 3] of 4"
    mask = np.full((48, 64, 1), 255, "u1")
    mask[:16] = 0
    assert distance(as_tiff(np.dstack([RGB, mask]), photometric="rgb", **GEOTIFF), RGB | ~mask) < 1


@pytest.mark.parametrize("subifds", [None, 1])
def test_a_thumbnail_before_the_picture_is_passed_over(subifds):
    with tifffile.TiffWriter(stream := io.BytesIO()) as file:
        file.write(RGB[::5, ::5], subfiletype=1, subifds=subifds, metadata=None)
        file.write(np.rot90(RGB), metadata=None, extratags=[(274, "H", 1, 6)])
    assert distance(stream.getvalue()) < 1
    assert json.loads(exif_of(stream.getvalue())) == {"width": 64, "height": 48}


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize(
    ("values", "bits", "expected"),
    [
        (RGB, 8, RGB),
        (RGB.astype("u2") * 257, 16, RGB),
        (DEEP, 16, RGB),
        (DEEP[..., 0], 15, RGB[..., :1]),
        (np.dstack([RGB, RGB[::-1, :, 0]]), 8, RGB),
        (np.dstack([RGB[..., 0], 0 * RGB[..., 0]]), 8, 255),
    ],
    ids=["colour", "16 bits", "12 of 16 bits", "one band", "with infrared", "transparent"],
)
def test_jpeg_2000(values, bits, expected, container):
    data = imagecodecs.jpeg2k_encode(np.ascontiguousarray(values), codecformat=container, bitspersample=bits)
    assert distance(data, expected) < 1
    assert json.loads(exif_of(data)) == {"width": 64, "height": 48}


def test_an_earlier_model_sees_what_it_saw():
    data = as_tiff(PLANES, imagej=True, metadata={"axes": "CYX"})
    assert distance(data, RGB[..., :1], version=2) < 1


def test_hlg_shows_diffuse_white_as_white():
    """BT.2408 puts it at 75% of the signal."""
    grey = Image.new("RGB", (64, 48), (191,) * 3)
    coding = {
        "color_primaries": 9,
        "transfer_characteristics": 18,
        "matrix_coefficients": 9,
        "full_range_flag": 1,
    }
    pillow_heif.from_pillow(grey).save(stream := io.BytesIO(), quality=-1, save_nclx_profile=True, **coding)
    assert distance(stream.getvalue(), 255) < 4 < 60 < distance(stream.getvalue(), 255, version=2)


@pytest.mark.parametrize(
    "name", ["gdal_16_bit_bands.tif", "imagej_channels.tif", "hdr_heif.HIF", "nodata_corner.tif"]
)
def test_the_awkward_pixels(data, name):
    with Image.open(data / "awkward/pixels/plain.jpg") as plain:
        expected = np.asarray(plain.convert("L").convert("RGB") if "nodata" in name else plain.convert("RGB"))
    errors = abs(decode((data / "awkward/pixels" / name).read_bytes(), size=128) - expected.astype(float))
    assert np.quantile(errors, 0.85) <= 5
