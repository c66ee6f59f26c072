"""Small labelled pictures for the tests."""

import cv2
import numpy as np
from PIL import Image

SHAPES = ("bar", "disc", "ring")


def draw(image, shape, x, y, radius, colour=(240, 240, 240)):
    if shape == "bar":
        cv2.rectangle(
            image, (x - radius, y - radius // 4), (x + radius, y + radius // 4), colour, -1
        )
    else:
        cv2.circle(image, (x, y), radius, colour, -1 if shape == "disc" else 3)


def picture(shape, seed, height=96, width=96):
    rng = np.random.default_rng([seed, SHAPES.index(shape)])
    image = rng.integers(20, 60, (height, width, 3), dtype=np.uint8)
    draw(
        image, shape, width // 2 + int(rng.integers(-5, 5)), height // 2, int(rng.integers(22, 30))
    )
    return image


def texture(seed, side=128):
    """A smooth random image, which resembles no other."""
    coarse = np.random.default_rng([seed, 99]).integers(256, size=(8, 8, 3), dtype=np.uint8)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)
    return path


def class_folders(root, count=10, first=0, shapes=SHAPES):
    for shape in shapes:
        for k in range(first, first + count):
            save(root / shape / f"{k}.png", picture(shape, k))
    return root


def scenes(folder, count=10):
    """Photographs of 300 x 200 with one object of each shape. Returns (file, shape, box) rows."""
    rows = []
    for k in range(count):
        rng = np.random.default_rng(k)
        image = rng.integers(20, 60, (200, 300, 3), dtype=np.uint8)
        for shape, x in zip(rng.permutation(SHAPES).tolist(), (60, 150, 240), strict=True):
            y, radius = int(rng.integers(60, 140)), int(rng.integers(18, 24))
            draw(image, shape, x, y, radius)
            rows.append((f"s{k}.png", shape, (x - radius, y - radius, x + radius, y + radius)))
        save(folder / f"s{k}.png", image)
    return rows


def write_manifest(path, rows, prefix="images/"):
    lines = [f"{prefix}{file},{shape},{','.join(map(str, box))}" for file, shape, box in rows]
    path.write_text("\n".join(["image,label,xmin,ymin,xmax,ymax", *lines]))
    return path
