"""Planted data: each class has its own colour of object, and its own colour of background."""

import json

import cv2
import numpy as np
import pytest

import visctx
from tests.auditing.planted import BACKGROUNDS, CLASSES, OBJECTS
from tests.images import save, texture


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Each image has two diamonds of one class. Every third also has a crowd of them."""
    root, images, annotations = tmp_path_factory.mktemp("planted"), [], []
    for k in range(45):
        rng, label = np.random.default_rng(k), k % 3
        height, width = (96, 128) if k % 2 else (120, 110)
        image = texture(k)[:height, :width] // 8 + np.uint8(BACKGROUNDS[label])
        common = {"image_id": k, "category_id": label + 1}
        for x, y in np.array([[25, 25], [80, 60]]) + rng.integers(-8, 8, (2, 2)):
            corners = np.array([[x - 14, y], [x, y - 14], [x + 14, y], [x, y + 14]])
            cv2.fillPoly(image, [corners], OBJECTS[label])
            outline = (corners + 0.5).ravel().tolist()
            box = [int(x) - 14, int(y) - 14, 29, 29]
            annotations.append(common | {"bbox": box, "segmentation": [outline]})
        if k % 9 < 3:
            image[80:90, 5:25] = OBJECTS[label]
            annotations.append(common | {"bbox": [5, 80, 20, 10], "iscrowd": 1})
        save(root / f"{k}.png", image)
        images.append({"id": k, "file_name": f"{k}.png", "width": width, "height": height})
    categories = [{"id": k + 1, "name": name} for k, name in enumerate(CLASSES)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (root / "coco.json").write_text(json.dumps(content))
    return visctx.import_dataset(root / "coco.json", root / "set", test_fraction=0.4, groups="none")
