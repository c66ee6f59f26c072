"""LabelMe and CVAT files with given shapes, on images of 300 x 200."""

import base64
import io
import json
from itertools import groupby

import numpy as np
from PIL import Image

from tests.formats.samples import write

Y, X = np.mgrid[:200, :300] + 0.5  # the centres of the pixels
#: A shape without symmetry, and with a hole.
PATCH = np.array([[1, 1, 1, 1, 0], [1, 0, 1, 0, 0], [1, 1, 1, 0, 1]], dtype=bool)


def placed(patch, left, top):
    mask = np.zeros(X.shape, dtype=bool)
    mask[top : top + patch.shape[0], left : left + patch.shape[1]] = patch
    return mask


def png_text(pixels):
    stream = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(stream, "PNG")
    return base64.b64encode(stream.getvalue()).decode()


def shape(kind, points, label="cat", **keys):
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, **keys}


def labelme_mask(patch, left, top, **keys):
    last = [left + patch.shape[1] - 1, top + patch.shape[0] - 1]
    return shape("mask", [[left, top], last], mask=png_text(patch), **keys)


def labelme_file(path, shapes, **keys):
    image = {"imagePath": f"{path.stem}.png", "imageData": None}
    content = {"version": "5.5.0", "flags": {}, "shapes": shapes, **image}
    return write(path, json.dumps({**content, "imageHeight": 200, "imageWidth": 300, **keys}))


def element(tag, label="cat", **keys):
    attributes = "".join(f' {key}="{value}"' for key, value in keys.items())
    return f'<{tag} label="{label}"{attributes}><attribute name="a">b</attribute></{tag}>'


def cvat_box(left, top, right, bottom, **keys):
    return element("box", xtl=left, ytl=top, xbr=right, ybr=bottom, **keys)


def cvat_mask(patch, left, top, **keys):
    runs = [0] * int(patch[0, 0]) + [len(list(run)) for _, run in groupby(patch.flat)]
    size = {"width": patch.shape[1], "height": patch.shape[0]}
    return element("mask", rle=str(runs)[1:-1], left=left, top=top, **size | keys)


def cvat_image(name, elements, attributes=""):
    return f'<image name="{name}" {attributes} width="300" height="200">{"".join(elements)}</image>'


def cvat_file(path, *parts):
    head = '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>'
    return write(path, head + "\n".join(parts) + "</annotations>")
