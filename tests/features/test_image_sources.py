"""Extractors give the same values for a PIL image, its file and a reused buffer."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, ImageSequence
from skimage import data

import visctx
from visctx.features.extractor import check_image

RGB = data.astronaut()[40:136, 160:288]
FRAMES = [data.astronaut()[top : top + 96, 100:196] for top in (0, 90, 180, 270)]
EXTRACTORS = ("Hmax", "Gist", "Spin", "Hog", "Colour")
FILES = (
    *("palette.png", "palette.gif", "keyed.png", "alpha.png", "cmyk.jpg", "bilevel.png"),
    *("turned.jpg", "turned.png", "turned.tif", "turned.webp"),
    *("grey16.png", "float.tif", "colour16.png", "colour16.tif", "infrared.tif"),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, image, exif = tmp_path_factory.mktemp("kinds"), Image.fromarray(RGB), Image.Exif()
    exif[0x0112] = 6
    for suffix in ("png", "gif"):
        image.quantize(64).save(root / f"palette.{suffix}")
    image.quantize(64).save(root / "keyed.png", transparency=3)
    Image.fromarray(np.dstack([RGB, RGB[..., 0]])).save(root / "alpha.png")
    image.convert("CMYK").save(root / "cmyk.jpg")
    image.convert("1").save(root / "bilevel.png")
    for suffix in ("jpg", "png", "tif", "webp"):
        image.save(root / f"turned.{suffix}", exif=exif)
    deep = RGB.astype(np.uint16) * 16
    Image.fromarray(deep[..., 0]).save(root / "grey16.png")
    image.convert("F").save(root / "float.tif")
    (root / "colour16.png").write_bytes(cv2.imencode(".png", deep)[1])
    tifffile.imwrite(root / "colour16.tif", deep, photometric="rgb")
    tifffile.imwrite(root / "infrared.tif", np.dstack([RGB, RGB[..., 0] // 2]), photometric="rgb")
    return root


def pixels_of(image):
    return check_image(image, 1, needed_by="the test")


def extractor_named(kind):
    return visctx.Hmax(patches_per_size=5) if kind == "Hmax" else getattr(visctx, kind)()


@pytest.mark.parametrize("name", FILES)
def test_a_pil_image_gives_the_pixels_of_its_file(folder, name):
    expected = visctx.read_image(folder / name)

    with Image.open(io.BytesIO((folder / name).read_bytes())) as from_memory:
        np.testing.assert_array_equal(pixels_of(from_memory), expected)
    with Image.open(folder / name) as image:
        np.testing.assert_array_equal(pixels_of(image), expected)
        image.load()
    np.testing.assert_array_equal(pixels_of(image), expected)


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("turned")])
def test_an_image_is_turned_once_whatever_was_done_to_it(folder, name):
    expected = visctx.read_image(folder / name)

    with Image.open(folder / name) as image:
        versions = [pixels_of(image.convert("RGB")), pixels_of(ImageOps.exif_transpose(image))]
        ImageOps.exif_transpose(image, in_place=True)
        versions.append(pixels_of(image))

    assert expected.shape == (128, 96, 3)
    np.testing.assert_array_equal(versions, [expected] * 3)


@pytest.mark.parametrize("name", ["colour16.png", "grey16.png", "infrared.tif"])
def test_an_edit_counts_and_the_file_does_not(folder, name):
    with Image.open(folder / name) as image:
        image.paste(image.crop((0, 0, 64, 96)), (64, 0))
        pixels = pixels_of(image)

    np.testing.assert_array_equal(pixels[:, :64], pixels[:, 64:])


def test_each_page_of_a_deep_tiff_is_its_own_image(tmp_path):
    pages = np.array(FRAMES, np.uint16)[..., 0] * 16
    tifffile.imwrite(tmp_path / "a.tif", pages, photometric="minisblack")

    with Image.open(tmp_path / "a.tif") as stack:
        values = visctx.Colour().transform(ImageSequence.Iterator(stack))

    np.testing.assert_array_equal(values, visctx.Colour().transform(map(Image.fromarray, pages)))


@pytest.mark.parametrize("kind", EXTRACTORS)
def test_every_extractor_takes_pil_images(folder, kind):
    paths = [folder / name for name in ("palette.png", "turned.jpg", "colour16.png")]

    values = extractor_named(kind).fit_transform([Image.open(path) for path in paths] * 2)

    arrays = [visctx.read_image(path) for path in paths] * 2
    np.testing.assert_array_equal(values, extractor_named(kind).fit_transform(arrays))


def test_saliency_takes_a_pil_image(folder):
    expected = visctx.saliency(visctx.read_image(folder / "palette.gif"))

    with Image.open(folder / "palette.gif") as image:
        np.testing.assert_array_equal(visctx.saliency(image), expected)


def reused_array():
    buffer = np.empty_like(FRAMES[0])
    for frame in FRAMES:
        buffer[...] = frame
        yield buffer


def reused_pil_image():
    canvas = Image.new("RGB", (96, 96))
    for frame in FRAMES:
        canvas.paste(Image.fromarray(frame))
        yield canvas


@pytest.mark.parametrize("frames", [reused_array, reused_pil_image])
@pytest.mark.parametrize("kind", EXTRACTORS)
def test_a_generator_may_reuse_its_buffer(kind, frames):
    expected = extractor_named(kind).fit_transform(FRAMES)

    np.testing.assert_array_equal(extractor_named(kind).fit(frames()).transform(frames()), expected)
    np.testing.assert_array_equal(extractor_named(kind).fit_transform(frames()), expected)


def test_misused_pil_images_are_explained(folder):
    with Image.open(folder / "turned.jpg") as closed:
        pass

    with pytest.raises(visctx.InputError, match=r"turned\.jpg was closed before"):
        visctx.Gist().transform([closed])
    with pytest.raises(visctx.InputError, match="single image in a list"):
        visctx.Gist().transform(Image.fromarray(RGB))
