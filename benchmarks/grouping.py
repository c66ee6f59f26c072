"""Time and recall of the search for copies: python benchmarks/grouping.py COCO800_IMAGES WORK

Timed imports use mosaics of four photographs, so that any number of distinct 640-pixel images can
be made, and frames of one fixed camera, which is the worst case: every neighbour must be compared.
"""

import io
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import visctx
from visctx.formats.grouping.copies import has_copy
from visctx.formats.grouping.thumbnails import Thumbnail, same_picture
from visctx.formats.images import list_images

PHOTOS, WORK = [visctx.read_image(p) for p in list_images(Path(sys.argv[1]))], Path(sys.argv[2])
rng = np.random.default_rng(0)


def piece(width, height):
    return cv2.resize(PHOTOS[rng.integers(len(PHOTOS))], (width, height), interpolation=3)


def mosaic():
    return np.vstack([np.hstack([piece(320, 240), piece(320, 240)]) for _ in range(2)])


def with_object(background, share):
    image, side = background.copy(), round(share * max(background.shape))
    y, x = (rng.integers(length - side) for length in background.shape[:2])
    image[y : y + side, x : x + side] = piece(side, side)
    return image


def jpeg(image, quality):
    Image.fromarray(image).save(stream := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(stream))


def shifted(image, share):
    matrix = np.float32([[1, 0, share * image.shape[1]], [0, 1, share * image.shape[0] / 2]])
    return cv2.warpAffine(image, matrix, image.shape[1::-1])


CHANGES = {
    "JPEG quality 30": lambda image: jpeg(image, 30),
    "A quarter of the size": lambda image: np.array(Image.fromarray(image).reduce(4)),
    "0.6 of the size, nearest neighbour": lambda i: cv2.resize(i, None, None, 0.6, 0.6, 0),
    "Stretched to a square": lambda image: cv2.resize(image, (416, 416)),
    "Shifted by 2%": lambda image: shifted(image, 0.02),
    "Shifted by 5%": lambda image: shifted(image, 0.05),
    "Shifted by 8%": lambda image: shifted(image, 0.08),
    "Cropped by 5%": lambda image: image[len(image) // 20 :, image.shape[1] // 20 :],
    "8% brighter": lambda image: cv2.convertScaleAbs(image, alpha=1.08),
}


def recall():
    originals, tried = [Thumbnail.of(photo) for photo in PHOTOS], PHOTOS[-300:]
    for name, change in CHANGES.items():
        found = has_copy([Thumbnail.of(change(photo)) for photo in tried], originals)
        print(f"| {name} | {100 * found.mean():.1f} |", flush=True)
    for share in (0.02, 0.04, 0.06):
        pairs = ([Thumbnail.of(with_object(photo, share)) for _ in "ab"] for photo in tried)
        joined = np.mean([same_picture(*pair) for pair in pairs])
        print(f"| Another object, {share:.0%} wide, on one background | {100 * joined:.1f} |")


def timing():
    scene = piece(640, 480)
    for name, draw in (("mosaics", mosaic), ("fixed camera", lambda: with_object(scene, 0.15))):
        for count in (1000, 10_000):
            root = WORK / f"{name}-{count}"
            for k in range(0 if root.exists() else count):
                (root / f"class{k % 2}").mkdir(parents=True, exist_ok=True)
                Image.fromarray(draw()).save(root / f"class{k % 2}" / f"{k}.jpg", quality=85)
            start, cpu = time.perf_counter(), time.process_time()
            groups = visctx.import_dataset(root, WORK / "set").to_dict()["groups"]
            wall, cpu = time.perf_counter() - start, time.process_time() - cpu
            per_image = f"{1e3 * wall / count:.1f} | {1e3 * cpu / count:.1f}"
            print(f"| {name} | {count:,} | {groups:,} | {per_image} |")


recall()
timing()
