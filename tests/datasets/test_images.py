import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.pictures import picture, save
from visctx import InputError, read_image
from visctx.datasets.windows import cut_window
from visctx.formats.images import list_images, read_header

NO_BOX = np.full(4, np.nan)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_orientation_is_applied_once(tmp_path, suffix):
    upright = np.zeros((60, 40, 3), np.uint8)
    upright[:20, :20] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / f"a.{suffix}", np.rot90(upright).copy(), exif=exif)

    assert read_header(path)[:2] == (40, 60)
    assert np.abs(read_image(path).astype(int) - upright).mean() < 4


@pytest.mark.parametrize(
    ("dtype", "stored", "expected"),
    [("u2", 65535, 255), ("u2", 32896, 128), ("u2", 4095, 255), ("u2", 200, 200), ("f4", 0.2, 51)],
)
def test_deep_grey_comes_out_in_range(tmp_path, dtype, stored, expected):
    path = save(tmp_path / "a.tif", np.array([[0, stored]], dtype))

    assert read_image(path).tolist() == [[[0] * 3, [expected] * 3]]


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
    assert 60 < images["16bit.cropped.tif"].min() < images["16bit.MM.cropped.tif"].max() < 200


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
    header = b"IHDR" + struct.pack(">II", 13_000, 13_000) + content[24:29]
    (tmp_path / "a.png").write_bytes(
        content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    )

    with pytest.raises(InputError, match="more than 150,000,000 pixels"):
        read_image(tmp_path / "a.png")


@given(
    st.integers(16, 90), st.integers(16, 90), st.integers(1, 40), st.integers(-30, 30), st.data()
)
def test_native_windows_are_the_image_continued_by_reflection(height, width, half, shift, data):
    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    x, y = data.draw(st.integers(1, width - 1)), data.draw(st.integers(1, height - 1))
    endless = np.pad(image, ((100, 100), (100, 100), (0, 0)), "symmetric")

    window = cut_window(image, np.array([x - 1, y - 1, x + 1, y + 1]), "native", 2 * half, shift)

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
