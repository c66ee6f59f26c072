"""The same few boxes, written in every format."""

import json

SIZES = {"a": (200, 100), "b": (100, 100), "c": (100, 50)}
CLASSES = ["café", "traffic light"]
TRUTH = [("a", 0, 10, 10, 50, 30), ("a", 1, 100, 20, 120, 80), ("b", 1, 40, 40, 90, 90)]
DETECTIONS = [
    ("a", 0, 12, 10, 50, 30, 0.9),
    ("a", 1, 150, 20, 170, 80, 0.8),
    ("b", 1, 40, 40, 90, 88, 0.7),
]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def coco(folder, rows, *, listed=True):
    entries = [
        {"image_id": ord(image), "category_id": 5 * k, "bbox": [x, y, right - x, bottom - y]}
        | ({"score": score[0]} if score else {"id": index})
        for index, (image, k, x, y, right, bottom, *score) in enumerate(rows)
    ]
    content = {
        "images": [
            {"id": ord(name), "file_name": f"{name}.jpg", "width": width, "height": height}
            for name, (width, height) in SIZES.items()
        ],
        "categories": [{"id": 5 * k, "name": name} for k, name in enumerate(CLASSES)],
        "annotations": entries,
    }
    return write(folder / "boxes.json", json.dumps(content if listed else entries))


def voc(folder, rows):
    for name, (width, height) in SIZES.items():
        objects = "".join(
            f"<object><name>{CLASSES[k]}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            for image, k, x, y, right, bottom in rows
            if image == name
        )
        size = f"<size><width>{width}</width><height>{height}</height></size>"
        text = f"<annotation><filename>{name}.jpg</filename>{size}{objects}</annotation>"
        write(folder / f"{name}.xml", text)
    return folder


def labelme(folder, rows):
    for name, (width, height) in SIZES.items():
        shapes = [
            {"label": CLASSES[k], "points": [box[2:], box[:2]], "shape_type": "rectangle"}
            for image, k, *box in rows
            if image == name
        ]
        size = {"imageHeight": height, "imageWidth": width}
        content = {"shapes": shapes, "imagePath": f"{name}.jpg", "imageData": None, **size}
        write(folder / f"{name}.json", json.dumps(content))
    return folder


def cvat(folder, rows):
    images = ""
    for name, (width, height) in SIZES.items():
        boxes = "".join(
            f'<box label="{CLASSES[k]}" xtl="{x}" ytl="{y}" xbr="{right}" ybr="{bottom}"/>'
            for image, k, x, y, right, bottom in rows
            if image == name
        )
        images += f'<image name="{name}.jpg" width="{width}" height="{height}">{boxes}</image>'
    return write(folder / "annotations.xml", f"<annotations>{images}</annotations>")


def _per_image(folder, rows, line):
    for name in SIZES:
        lines = [" ".join(map(str, line(*row))) + "\n" for row in rows if row[0] == name]
        write(folder / f"{name}.txt", "".join(lines))
    return folder


def yolo(folder, rows):
    def line(image, k, x, y, right, bottom, *score):
        w, h = SIZES[image]
        return (
            k,
            (x + right) / 2 / w,
            (y + bottom) / 2 / h,
            (right - x) / w,
            (bottom - y) / h,
            *score,
        )

    write(folder / "classes.txt", "\n".join(CLASSES))
    return _per_image(folder, rows, line)


def kitti(folder, rows):
    def line(image, k, *numbers):
        return CLASSES[k].replace(" ", "_"), 0, 0, -10, *numbers[:4], *[-1] * 7, *numbers[4:]

    return _per_image(folder, rows, line)


def text(folder, rows):
    return _per_image(folder, rows, lambda image, k, *v: (CLASSES[k], *v[4:], *v[:4]))


def voc_results(folder, rows, pattern="comp4_det_test_{}.txt"):
    for k, name in enumerate(CLASSES):
        lines = [" ".join(map(str, (r[0], r[6], *r[2:6]))) + "\n" for r in rows if r[1] == k]
        write(folder / pattern.format(name), "".join(lines))
    return folder


def table(folder, rows):
    header = ["image", "class", "xmin", "ymin", "xmax", "ymax", "score"][: len(rows[0])]
    lines = [header, *([f"{r[0]}.jpg", CLASSES[r[1]], *r[2:]] for r in rows)]
    return write(folder / "boxes.csv", "".join(",".join(map(str, r)) + "\n" for r in lines))


TRUTH_WRITERS = [coco, voc, yolo, kitti, text, table, labelme, cvat]
DETECTION_WRITERS = [coco, yolo, kitti, text, voc_results, table]
