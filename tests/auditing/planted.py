"""Models of the planted data, whose use of context is known."""

import numpy as np

CLASSES = classes = ["red", "green", "blue"]
OBJECTS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
BACKGROUNDS = [(160, 90, 90), (90, 160, 90), (90, 90, 160)]


def reads_object(images, boxes):
    centres = ((boxes[:, :2] + boxes[:, 2:]) // 2).astype(int)
    return [image[y, x] for image, (x, y) in zip(images, centres, strict=True)]


def reads_background(images, boxes):
    return [np.median(image[::4, ::4], axis=(0, 1)) for image in images]
