"""Images of more than 8 bits or more than three bands, and their intensity range."""

import io
import struct
import tracemalloc

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from skimage import data

from visctx import InputError, read_image
from visctx.formats import intensity
from visctx.formats.images import RANGE_BY_BIT_DEPTH, find_intensity_range, is_deep, read_header
from visctx.formats.mask_images import read_mask

RGB = data.astronaut()[:200, 128:384]
GREY = np.rint(RGB.mean(axis=2)).astype(np.uint8)
INFRARED = 130 - GREY // 2
FOUR = np.dstack([RGB, INFRARED])
TWELVE_BITS = (0, 255 * 16)


def deep(levels):
    return levels.astype(np.uint16) * 16


def write(path, values, **options):
    if path.suffix == ".tif":
        tifffile.imwrite(path, values, **options)
    else:
        swapped = values[..., [2, 1, 0, 3][: values.shape[2]]] if values.ndim == 3 else values
        lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] * (path.suffix == ".jp2")
        path.write_bytes(cv2.imencode(path.suffix, swapped, lossless)[1])
    return path


def error(pixels, expected):
    return np.abs(pixels.astype(int) - np.atleast_3d(expected)).mean()


def noise(mean, deviation, seed=0):
    return np.random.default_rng(seed).normal(mean, deviation, (128, 128))


COLOUR, BANDS = {"photometric": "rgb"}, {"photometric": "minisblack", "planarconfig": "contig"}
PLANAR = {"planarconfig": "separate"}
MANY = np.dstack([FOUR, FOUR, FOUR])
LAYOUTS = {
    "infrared.tif": (deep(FOUR), COLOUR | {"extrasamples": ["unassalpha"]}),
    "planar.tif": (deep(RGB).transpose(2, 0, 1), COLOUR | PLANAR),
    "planar-grey.tif": (deep(MANY).transpose(2, 0, 1), BANDS | PLANAR | {"compression": "zlib"}),
    "tiled.tif": (deep(MANY), BANDS | {"tile": (48, 48), "compression": "zlib", "predictor": True}),
    "strips.tif": (deep(MANY), BANDS | {"rowsperstrip": 7, "byteorder": ">"}),
    "page-per-row.tif": (deep(MANY[..., :5]), {}),
    "signed.tif": (deep(RGB).astype(np.int16), COLOUR),
    "half.tif": (deep(RGB).astype(np.float16), COLOUR),
    "double.tif": (deep(RGB).astype(float), COLOUR | {"bigtiff": True}),
    "opaque.png": (np.dstack([deep(RGB), np.full(GREY.shape, 65535, np.uint16)]), {}),
    "opaque-in-12-bits.png": (np.dstack([deep(RGB), np.full(GREY.shape, 4095, np.uint16)]), {}),
    "colour.jp2": (deep(RGB), {}),
    "infrared.jp2": (deep(FOUR), {}),
    "colour.ppm": (deep(RGB), {}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_first_three_bands(tmp_path, name):
    path = write(tmp_path / name, LAYOUTS[name][0], **LAYOUTS[name][1])

    assert is_deep(path)
    assert read_header(path) == (256, 200, 1)
    np.testing.assert_array_equal(read_image(path, TWELVE_BITS), RGB)
    assert error(read_image(path), RGB) < 2
    assert error(read_image(path, RANGE_BY_BIT_DEPTH), RGB) < 1


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (FOUR, COLOUR | {"extrasamples": ["unassalpha"]}),
        (FOUR, COLOUR | {"extrasamples": ["unassalpha"], "software": "other"}),
        (np.dstack([RGB, 0 * GREY + 40]), COLOUR | {"extrasamples": ["unassalpha"]}),
        (MANY.transpose(2, 0, 1), BANDS | PLANAR),
        ((RGB - 128).view(np.int8), COLOUR),
    ],
)
def test_eight_bits_are_never_rescaled_whatever_the_other_bands(tmp_path, values, options):
    path = write(tmp_path / "a.tif", values, **options)

    assert not is_deep(path)
    assert find_intensity_range([path]) is None
    np.testing.assert_array_equal(read_image(path, (10, 20)), RGB)


@pytest.mark.parametrize("compression", [None, "tiff_lzw", "jpeg"])
@pytest.mark.parametrize("kind", ["cut-out", "fade", "veil"])
def test_real_transparency_in_a_tiff_shows_white(tmp_path, kind, compression):
    disc = cv2.circle(0 * GREY, (128, 100), 70, 255, -1, cv2.LINE_AA)
    alpha = {"cut-out": disc, "fade": 0 * GREY + np.arange(256, dtype=np.uint8), "veil": 0 * GREY}
    layers = np.dstack([RGB, alpha[kind] + np.uint8(128 * (kind == "veil"))])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(layers).save(tmp_path / "a.tif", compression=compression, exif=exif)
    Image.fromarray(layers).save(tmp_path / "a.png", exif=exif)

    gap = error(read_image(tmp_path / "a.tif"), read_image(tmp_path / "a.png"))
    assert gap <= (5 if compression == "jpeg" else 0)


@pytest.mark.parametrize("predictor", [1, 2, 3])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_lzw_written_by_libtiff_needs_no_further_package(tmp_path, dtype, predictor):
    predictor = min(predictor, 2) if dtype == "u2" else predictor
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 5, cv2.IMWRITE_TIFF_PREDICTOR, predictor]
    content = cv2.imencode(".tif", deep(RGB)[..., ::-1].astype(dtype), options)[1]
    (tmp_path / "a.tif").write_bytes(content)
    grey = Image.fromarray(deep(GREY).astype(dtype))
    grey.save(tmp_path / "b.tif", compression="tiff_lzw", tiffinfo={317: predictor})

    np.testing.assert_array_equal(read_image(tmp_path / "a.tif", TWELVE_BITS), RGB)
    assert error(read_image(tmp_path / "b.tif", TWELVE_BITS), GREY) == 0


def test_packed_twelve_bits_are_unpacked(tmp_path):
    path = write(tmp_path / "a.tif", np.array([[0x00, 0x0F, 0xF0]], np.uint8), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(2)
        file.pages[0].tags["BitsPerSample"].overwrite(12)

    assert read_image(path, TWELVE_BITS)[0, :, 0].tolist() == [0, 255]


def test_a_compression_without_its_codec_names_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr("visctx.formats.tiff.find_spec", lambda name: None)
    path = write(tmp_path / "a.tif", deep(GREY))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(tifffile.COMPRESSION.LERC)

    with pytest.raises(InputError, match=r"a\.tif is compressed with LERC.*install imagecodecs"):
        read_image(path)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("depth", [8, 16])
def test_an_image_of_many_strips_is_turned_once(tmp_path, monkeypatch, orientation, depth):
    monkeypatch.setattr(intensity, "_STRIP_PIXELS", 3000)
    twin = Image.fromarray(RGB)
    twin.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(twin))
    path = tmp_path / ("a.png" if depth == 8 else "a.tif")
    if depth == 8:
        twin.save(path, exif=twin.getexif())
    else:
        write(path, deep(RGB), extratags=[(0x0112, "H", 1, orientation)], **COLOUR)

    assert read_header(path) == (*upright.shape[1::-1], orientation)
    np.testing.assert_array_equal(read_image(path, TWELVE_BITS), upright)


UNITS = {
    "12 bits": deep(GREY),
    "thermal": 7800 + 2 * GREY.astype(np.uint16),
    "decibels": (GREY / 255 * 25 - 30).astype(np.float32),
    "reflectance": GREY / 255,
    "tiny": GREY * 1e-12,
    "signed": GREY.astype(np.int16) * 4 - 500,
    "large": GREY.astype(np.int32) + 10**9,
}


@pytest.mark.parametrize("unit", UNITS)
def test_a_lone_image_fills_the_grey_levels_in_any_unit(tmp_path, unit):
    assert error(read_image(write(tmp_path / "a.tif", UNITS[unit])), GREY) < 2


@pytest.mark.parametrize("place", [np.s_[9, 9], np.s_[:, 9], np.s_[9:13, 9:13], np.s_[:, :100]])
@pytest.mark.parametrize(
    ("unit", "value"),
    [("thermal", 0), ("thermal", 65535), ("12 bits", 65535), ("signed", -32768)]
    + [("decibels", value) for value in (np.nan, np.inf, -np.inf, -9999, -3.4e38, -200)],
)
def test_missing_data_does_not_move_the_range(tmp_path, unit, value, place):
    values, intact = UNITS[unit].copy(), np.ones(GREY.shape, bool)
    values[place], intact[place] = value, False

    pixels = read_image(write(tmp_path / "a.tif", values))

    stretched = np.interp(GREY[intact], (GREY[intact].min(), GREY[intact].max()), (0, 255))
    assert np.abs(pixels[intact, 0] - stretched).mean() < 2


def test_a_declared_no_data_value_is_left_out(tmp_path):
    values = UNITS["thermal"].copy()
    values[:, :100] = 1234
    path = write(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, "1234")])

    assert find_intensity_range([path]) == pytest.approx((7800, 8310), abs=25)


def test_hot_pixels_do_not_move_the_range():
    values = deep(GREY)
    values[5::20, 5::20] = np.random.default_rng(0).integers(6000, 60000, (10, 13))

    assert find_intensity_range([Image.fromarray(values)]) == pytest.approx(TWELVE_BITS, abs=80)


@pytest.mark.parametrize("side", [2, 5])
@pytest.mark.parametrize(("background", "deviation"), [(0, 0), (100, 0), (100, 10)])
@pytest.mark.parametrize("bright", [4000, 65535])
def test_small_objects_keep_their_brightness_on_a_dark_background(
    background, deviation, side, bright
):
    values = noise(background, deviation).astype(np.uint16)
    values[20 : 20 + side, 20 : 20 + side], values[80:90, 80 : 80 + side] = bright, bright // 2

    pixels = read_image(Image.fromarray(values))[..., 0]

    assert pixels[20, 20] == 255
    assert 120 <= pixels[80, 80] <= 130
    assert pixels[40:70].max() < 10


def test_a_strong_reflector_leaves_the_scene_visible():
    values = UNITS["reflectance"].astype(np.float32)
    values[50:53, 50:53] = 5000

    pixels = read_image(Image.fromarray(values))

    assert pixels[51, 51, 0] == 255
    assert 25 < pixels[100:].max() < 128


def test_one_range_keeps_differences_of_brightness(tmp_path):
    gains = (1, 2, 4, 8, 16, 16)
    paths = [write(tmp_path / f"{k}.tif", GREY * np.uint16(gain)) for k, gain in enumerate(gains)]

    found = find_intensity_range([*paths, write(tmp_path / "plain.png", RGB)])

    means = [read_image(path, found).mean() for path in paths]
    np.testing.assert_allclose(means, GREY.mean() * np.array(gains) / 16, rtol=0.03)


def test_odd_images_do_not_spoil_a_dataset():
    usual = [noise(8000 + 10 * k, 50, seed=k) for k in range(20)]
    odd = [noise(40000, 5000), *[noise(0, 0)] * 3, noise(np.nan, 0)]

    low, high = find_intensity_range(Image.fromarray(v.astype(np.float32)) for v in usual + odd)

    assert 7700 < low < 7900
    assert 8300 < high < 8800


def test_the_range_of_a_large_dataset_comes_from_a_fixed_sample(tmp_path, monkeypatch):
    paths = [write(tmp_path / f"{k}.png", deep(GREY[:16, :16]) + k) for k in range(300)]
    measured, measure = [], intensity.find_limits
    monkeypatch.setattr(intensity, "find_limits", lambda r: measured.append(1) or measure(r))

    found = find_intensity_range(paths)

    assert len(measured) == 128
    assert find_intensity_range(map(str, paths[::-1] + paths[:50])) == found
    assert find_intensity_range(Image.open(path) for path in paths) == found


@pytest.mark.parametrize(("value", "level"), [(0, 0), (0.2, 51), (4095, 255), (np.nan, 0)])
def test_a_flat_image_keeps_its_brightness(value, level):
    assert (read_image(Image.new("F", (20, 20), value)) == level).all()


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm", "jp2"])
def test_the_rule_by_bit_depth_keeps_the_eight_bits_that_pillow_gives(tmp_path, suffix):
    values = np.random.default_rng(0).integers(60000, size=(64, 64, 3), dtype=np.uint16)
    path = write(tmp_path / f"a.{suffix}", values)

    with Image.open(path) as image:
        np.testing.assert_array_equal(read_image(path, RANGE_BY_BIT_DEPTH), image)


def test_the_rule_by_bit_depth_keeps_pillows_transparency(tmp_path):
    values = np.random.default_rng(0).integers(65536, size=(64, 64, 4), dtype=np.uint16)
    deep_file = write(tmp_path / "a.png", values)
    high_bytes = write(tmp_path / "b.png", (values >> 8).astype(np.uint8))

    np.testing.assert_array_equal(read_image(deep_file, RANGE_BY_BIT_DEPTH), read_image(high_bytes))


@pytest.mark.parametrize("wrong", [(5, 5), (9, 1), (0, np.inf), (1, 2, 3), "auto", "12", 7])
def test_a_wrong_range_is_explained(wrong):
    with pytest.raises(InputError, match="intensity_range is"):
        read_image(Image.fromarray(RGB), wrong)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("label", [1, 65535])
def test_a_thin_mask_in_sixteen_bits_is_kept(tmp_path, name, label):
    mask = np.eye(200, dtype=bool)

    assert (read_mask(write(tmp_path / name, mask * np.uint16(label))) == mask).all()


def test_a_large_image_needs_little_more_than_its_values_and_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(intensity, "_STRIP_PIXELS", 1 << 15)
    monkeypatch.setattr(intensity, "_SAMPLE_VALUES", 1 << 14)
    values = np.tile(deep(GREY), (8, 8))
    path = write(tmp_path / "a.tif", values)

    tracemalloc.start()
    pixels = read_image(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 1.2 * (values.nbytes + pixels.nbytes)


@given(st.sampled_from([None, "zlib"]), st.integers(0, 300), st.binary(max_size=4), st.booleans())
def test_a_damaged_tiff_loads_or_is_named(tmp_path_factory, compression, at, junk, cut):
    stream = io.BytesIO()
    tifffile.imwrite(stream, deep(FOUR[:20, :20]), compression=compression, **COLOUR)
    content, path = stream.getvalue(), tmp_path_factory.getbasetemp() / "damaged.tif"
    path.write_bytes(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))

    try:
        assert read_image(path).shape[1::-1] == read_header(path)[:2]
    except InputError as refusal:
        assert path.name in str(refusal)


def test_depth_is_told_without_the_pixels(tmp_path):
    for name, values in (("deep.png", deep(RGB)), ("plain.png", RGB)):
        content = write(tmp_path / name, values).read_bytes()
        (tmp_path / name).write_bytes(content[:33] + struct.pack(">I", 99) + b"IDAT")

    assert is_deep(tmp_path / "deep.png")
    assert not is_deep(tmp_path / "plain.png")
