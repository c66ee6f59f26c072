import math
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.images import picture, save
from visctx import InputError, read_image
from visctx.datasets.windows import cut_window
from visctx.formats.images import RANGE_BY_BIT_DEPTH, list_images, read_header

NO_BOX = np.full(4, np.nan)


def exif_with(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def chunk(name, content):
    checksum = struct.pack(">I", zlib.crc32(name + content))
    return struct.pack(">I", len(content)) + name + content + checksum


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, suffix, orientation):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :16] = 255
    path = save(tmp_path / f"a.{suffix}", stored, exif=exif_with(orientation))
    twin = save(tmp_path / "twin.png", stored, exif=exif_with(orientation))
    with Image.open(twin) as image:
        upright = np.array(ImageOps.exif_transpose(image))

    assert read_header(path) == (*upright.shape[1::-1], orientation)
    assert np.abs(read_image(path).astype(int) - upright).mean() < 4


TURNED = exif_with(6).tobytes()


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("metadata", "size"),
    [
        (chunk(b"eXIf", TURNED[6:]), (40, 60)),
        (chunk(b"tEXt", b"Raw profile type exif\0\nexif\n9\n" + TURNED.hex().encode()), (40, 60)),
        (chunk(b"iTXt", b'XML:com.adobe.xmp\0\0\0\0\0<x tiff:Orientation="6"/>'), (40, 60)),
        (chunk(b"eXIf", b"not EXIF data"), (60, 40)),
    ],
    ids=["exif", "raw profile", "xmp", "junk"],
)
def test_a_png_has_the_size_that_its_header_gives(tmp_path, metadata, size, late):
    path = save(tmp_path / "a.png", picture("bar", 0, 40, 60))
    content, at = path.read_bytes(), -12 if late else 33
    path.write_bytes(content[:at] + metadata + content[at:])

    assert read_header(path)[:2] == read_image(path).shape[1::-1] == size


def test_a_tag_of_an_odd_type_does_not_stop_the_turn(tmp_path):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text
    path = save(tmp_path / "a.jpg", picture("bar", 0, 40, 60), exif=exif + bytes(4))

    assert read_image(path).shape == (60, 40, 3)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("top", [255, 1023, 4095, 65535])
def test_deep_colour_comes_out_in_range(tmp_path, suffix, top):
    colours = np.array([[[255, 51, 0], [0, 102, 204]]])
    stored = np.rint(colours[..., ::-1] * top / 255).astype(np.uint16)
    (tmp_path / f"a.{suffix}").write_bytes(cv2.imencode(f".{suffix}", stored)[1])

    assert read_image(tmp_path / f"a.{suffix}").tolist() == colours.tolist()


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_dark_picture_stays_dark_and_is_turned_once(tmp_path, suffix):
    stored = np.random.default_rng(0).integers(16, size=(20, 30, 3), dtype=np.uint8)
    path = save(tmp_path / f"a.{suffix}", stored, exif=exif_with(6))

    np.testing.assert_array_equal(read_image(path), np.rot90(stored, -1))


def test_a_deep_tiff_in_which_zero_is_white(tmp_path):
    path = save(tmp_path / "a.tif", np.array([[0, 65535]], np.uint16))
    black_is_zero = struct.pack("<HHIH", 262, 3, 1, 1)
    path.write_bytes(path.read_bytes().replace(black_is_zero, black_is_zero[:-2] + bytes(2)))

    assert read_image(path)[0, :, 0].tolist() == [255, 0]


@pytest.mark.parametrize(
    ("dtype", "stored", "expected"),
    [("u2", 65535, 255), ("u2", 32896, 128), ("u2", 4095, 255), ("u2", 200, 200), ("f4", 0.2, 51)],
)
def test_deep_grey_can_be_scaled_by_its_bit_depth(tmp_path, dtype, stored, expected):
    path = save(tmp_path / "a.tif", np.array([[0, stored]], dtype))

    assert read_image(path, RANGE_BY_BIT_DEPTH).tolist() == [[[0] * 3, [expected] * 3]]


def test_transparency_shows_white(tmp_path):
    path = save(tmp_path / "a.png", np.array([[[9, 9, 9, 0], [9, 9, 9, 255]]], np.uint8))

    assert read_image(path).tolist() == [[[255] * 3, [9] * 3]]


def test_every_awkward_file_loads_like_its_plain_twin(real_data):
    root = real_data("awkward")
    images = {path.name: read_image(path) for path in list_images(root)}

    def gap(name, twin):
        return np.abs(images[name].mean(axis=2) - images[twin].mean(axis=2)).mean()

    assert len(images) == 42
    assert all(
        read_header(path)[1::-1] == images[path.name].shape[:2] for path in list_images(root)
    )
    assert (
        max(gap(n, "hopper.png") for n in images if n.startswith("hopper") and "1bit" not in n) < 8
    )
    assert gap("Portrait_6.jpg", "Portrait_1.jpg") < 5
    assert gap("pil_sample_cmyk.jpg", "pil_sample_rgb.jpg") < 25
    assert gap("16bit.cropped.tif", "16bit.MM.cropped.tif") == 0
    assert np.ptp(images["16bit.cropped.tif"]) == 255


@given(
    st.sampled_from(["jpg", "png", "tif", "gif", "bmp"]),
    st.integers(0, 400),
    st.binary(max_size=6),
    st.booleans(),
)
def test_a_damaged_file_loads_or_is_named(tmp_path_factory, suffix, at, junk, cut):
    path = save(tmp_path_factory.getbasetemp() / f"damaged.{suffix}", picture("bar", 0))
    content = path.read_bytes()
    path.write_bytes(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))

    try:
        assert read_image(path).dtype == np.uint8
    except InputError as error:
        assert path.name in str(error)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    content = save(tmp_path / "a.png", picture("bar", 0)).read_bytes()
    header = chunk(b"IHDR", struct.pack(">II", 13_000, 13_000) + content[24:29])
    (tmp_path / "a.png").write_bytes(content[:8] + header + content[33:])

    with pytest.raises(InputError, match="more than 150,000,000 pixels"):
        read_image(tmp_path / "a.png")


@given(
    st.integers(16, 90), st.integers(16, 90), st.integers(1, 40), st.integers(-30, 30), st.data()
)
def test_older_models_see_the_image_continued_by_reflection(height, width, half, shift, data):
    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    x, y = data.draw(st.integers(1, width - 1)), data.draw(st.integers(1, height - 1))
    endless = np.pad(image, ((100, 100), (100, 100), (0, 0)), "symmetric")

    window = cut_window(
        image, np.array([x - 1, y - 1, x + 1, y + 1]), "native", 2 * half, shift, fill="reflection"
    )

    top, left = 100 + y - half, 100 + x - half + shift
    np.testing.assert_array_equal(window, endless[top : top + 2 * half, left : left + 2 * half])


@pytest.mark.parametrize("side", [20, 200, 900])
def test_box_framing_centres_the_object_at_200_pixels(side):
    image = np.zeros((2500, 2600, 3), np.uint8)
    image[900 : 900 + side // 2, 800 : 800 + side] = 255

    window = cut_window(image, np.array([800, 900, 800 + side, 900 + side // 2]), "box", 256)

    rows, columns = np.nonzero(window[..., 0] > 127)
    found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(found, [28, 78, 228, 178], atol=1)


@pytest.mark.parametrize("framing", ["box", "whole"])
def test_shrinking_is_antialiased(framing):
    stripes = np.zeros((1000, 1000, 3), np.uint8)
    stripes[:, ::2] = 255

    assert cut_window(stripes, NO_BOX, framing, 200).std() < 30


@pytest.mark.parametrize("framing", ["native", "box"])
def test_no_copy_of_an_object_in_a_corner_appears_in_its_surround(framing):
    image = np.zeros((300, 300, 3), np.uint8)
    image[:40, :40] = 255
    box = np.array([0, 0, 40, 40])

    window = cut_window(image, box, framing, 512)

    side = 40 if framing == "native" else 200
    assert (window > 200).all(axis=2).sum() == pytest.approx(side**2, rel=0.05)
    assert (window[:100] == 128).all() and (window[:, :100] == 128).all()


@pytest.mark.parametrize("side", [7, 90, 333])
@pytest.mark.parametrize("framing", ["native", "box"])
def test_no_trace_of_a_blanked_object_survives_rescaling(framing, side):
    box = np.array([100.4, 100.6, 100.4 + side, 100.6 + side / 2])
    inside = np.s_[100 : math.ceil(box[3]), 100 : math.ceil(box[2])]
    image, other = np.random.default_rng(0).integers(256, size=(2, 500, 500, 3), dtype=np.uint8)
    changed = image.copy()
    changed[inside] = other[inside]

    one, two = (cut_window(own, box, framing, 512, blank_object=True) for own in (image, changed))

    assert (one == two).all() and one.std() > 0
