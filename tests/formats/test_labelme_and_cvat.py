import gzip
import json

import numpy as np
import pytest

from tests.formats.drawn import (
    PATCH,
    X,
    Y,
    cvat_box,
    cvat_file,
    cvat_image,
    cvat_mask,
    element,
    labelme_file,
    labelme_mask,
    placed,
    png_text,
    shape,
)
from tests.formats.samples import write
from tests.images import class_folders, save
from visctx import Boxes, InputError, context_bound, import_dataset, read_truth

BOX = shape("rectangle", [[10, 20], [50, 40]])
TRIANGLE = [[20, 30], [120.2, 30], [20, 80.1]]
IN_TRIANGLE = (X > 20) & (Y > 30) & ((X - 20) + 2 * (Y - 30) < 100.2)
# Along and across an axis through (150, 100) that is turned 30 degrees clockwise on the screen.
ALONG = (X - 150) * np.sqrt(0.75) + (Y - 100) * 0.5
ACROSS = (Y - 100) * np.sqrt(0.75) - (X - 150) * 0.5


def noise(seed=0):
    return np.random.default_rng(seed).integers(256, size=(200, 300, 3), dtype=np.uint8)


def with_shapes(folder, shapes):
    """Write one image with LabelMe's shapes or with CVAT's elements, and return the annotations."""
    save(folder / "a.png", noise())
    if isinstance(shapes[0], str):
        return cvat_file(folder / "annotations.xml", cvat_image("a.png", shapes))
    return labelme_file(folder / "a.json", shapes)


def imported(folder, shapes):
    samples = import_dataset(with_shapes(folder, shapes), folder / "set").samples
    return samples.boxes, [samples.mask(row, noise()) for row in range(len(samples))]


@pytest.mark.parametrize(
    ("drawn", "expected", "tolerance"),
    [
        (shape("polygon", TRIANGLE), IN_TRIANGLE, 0),
        ({"label": "cat", "points": TRIANGLE}, IN_TRIANGLE, 0),
        (shape("circle", [[150, 100], [180, 140]]), np.hypot(X - 150, Y - 100) < 50, 0.003),
        (labelme_mask(PATCH, 40, 70), placed(PATCH, 40, 70), 0),
        (labelme_mask(np.pad(PATCH, 2), 38, 68), placed(PATCH, 40, 70), 0),
        (labelme_mask(PATCH, -2, -1), placed(PATCH[1:, 2:], 0, 0), 0),
        (element("polygon", points="20.00,30.00;120.20,30.00;20.00,80.10"), IN_TRIANGLE, 0),
        (cvat_box(90, 80, 210, 120, rotation=30), (abs(ALONG) < 60) & (abs(ACROSS) < 20), 0),
        (
            element("ellipse", cx=150, cy=100, rx=60, ry=20, rotation=30),
            np.hypot(ALONG / 60, ACROSS / 20) < 1,
            0.003,
        ),
        (cvat_mask(PATCH, 40, 70), placed(PATCH, 40, 70), 0),
        (cvat_mask(~PATCH, 40, 70), placed(~PATCH, 40, 70), 0),
        (cvat_mask(PATCH, 40, 70, width=4, height=2), placed(PATCH, 40, 70), 0),
        (cvat_mask(PATCH, 297, 198), placed(PATCH[:2, :3], 297, 198), 0),
    ],
    ids=lambda value: "",
)
def test_each_shape_gives_its_mask_and_the_box_around_it(tmp_path, drawn, expected, tolerance):
    boxes, (mask,) = imported(tmp_path, [drawn])

    assert (mask != expected).sum() <= tolerance * expected.sum()
    around = [X[expected].min(), Y[expected].min(), X[expected].max(), Y[expected].max()]
    assert boxes.xyxy[0] == pytest.approx(around, abs=1.8 if expected.sum() > 20 else 0.5)


@pytest.mark.parametrize(
    "drawn",
    [
        BOX,
        shape("rectangle", [[50, 20], [10, 40]]),
        shape("rectangle", [[50, 40], [10, 40], [10, 20], [50, 20]]),
        cvat_box(10, 20, 50, 40),
        cvat_box(20, 10, 40, 50, rotation=90),
    ],
)
def test_an_upright_rectangle_is_a_box_without_a_mask(tmp_path, drawn):
    boxes, masks = imported(tmp_path, [drawn])

    assert (boxes.xyxy.tolist(), masks) == ([[10, 20, 50, 40]], [None])


@pytest.mark.parametrize(
    "shapes",
    [
        [
            shape("polygon", TRIANGLE, group_id=0),
            shape("polygon", TRIANGLE, "dog", group_id=0),
            labelme_mask(PATCH, 200, 150, group_id=0),
            shape("rectangle", [[20, 30], [120, 80]], group_id=0),
            BOX,
            BOX,
        ],
        [
            element("polygon", points="20,30;120.2,30;20,80.1", group_id=3),
            element("polygon", "dog", points="20,30;120.2,30;20,80.1", group_id=3),
            cvat_mask(PATCH, 200, 150, group_id=3),
            cvat_box(20, 30, 120, 80, group_id=3),
            cvat_box(10, 20, 50, 40, group_id=0),
            cvat_box(10, 20, 50, 40, group_id=0),
        ],
    ],
)
def test_a_group_joins_the_parts_that_have_one_label(tmp_path, shapes):
    boxes, masks = imported(tmp_path, shapes)

    assert boxes.labels.tolist() == ["cat", "dog", "cat", "cat"]
    assert boxes.xyxy[0].tolist() == [20, 30, 205, 153]
    np.testing.assert_array_equal(masks[0], IN_TRIANGLE | placed(PATCH, 200, 150))
    np.testing.assert_array_equal(masks[1], IN_TRIANGLE)


def test_a_group_does_not_reach_into_another_image(tmp_path):
    images = [cvat_image(name, [cvat_box(1, 2, 30, 40, group_id=1)]) for name in "ab"]

    assert read_truth(cvat_file(tmp_path / "x.xml", *images)).image.tolist() == [0, 1]


def test_rotated_boxes_overlap_as_rotated_boxes(tmp_path):
    truth = with_shapes(tmp_path, [cvat_box(50, 95, 250, 105, rotation=45)])
    other = with_shapes(tmp_path / "other", [cvat_box(50, 95, 250, 105, rotation=315)])

    def mean_ap(source):
        boxes = read_truth(source)
        found = Boxes.from_arrays(["a"], ["cat"], boxes.xyxy, [1], masks=boxes.masks, oriented=True)
        return context_bound(truth, found, permutations=0).map

    assert (mean_ap(truth), mean_ap(other)) == (pytest.approx(100), 0)


@pytest.mark.parametrize(
    ("shapes", "counts"),
    [
        (
            [BOX, *[shape("point", [[1, 2]])] * 2, shape("linestrip", TRIANGLE)],
            "points (2), lines (1).",
        ),
        ([BOX, shape("polygon", TRIANGLE, "__ignore__")], "shapes labelled __ignore__ (1)"),
        ([BOX, shape("polygon", TRIANGLE[:2])], "polygons of under three points (1)"),
        ([BOX, labelme_mask(PATCH, 400, 0)], "empty masks (1)"),
        (
            [cvat_box(10, 20, 50, 40), element("polyline", points="1,2;3,4"), element("tag")],
            "lines (1), tags (1).",
        ),
    ],
)
def test_shapes_that_outline_nothing_are_counted_in_a_notice(tmp_path, shapes, counts):
    boxes = read_truth(with_shapes(tmp_path, shapes))

    assert boxes.xyxy.tolist() == [[10, 20, 50, 40]]
    assert counts in boxes.notices[0]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (shape("star", TRIANGLE), '"star" is not one of polygon, rectangle'),
        (shape("rectangle", TRIANGLE), "needs 2 or 4 points, and this has 3"),
        (shape("polygon", [[1, None]] * 3), "pairs of plain numbers"),
        (shape("polygon", TRIANGLE, " "), '"label" is missing'),
        (shape("mask", [[0, 0], [4, 2]], mask=None), "PNG file in base64"),
        (shape("mask", [[0, 0], [4, 2]], mask=png_text(PATCH)[:60]), "PNG file in base64"),
        (7, "must be an object"),
        (cvat_box("1,5", 2, 3, 4), '"xtl" must be a plain number, and is "1,5"'),
        (element("polygon", points="1,2;3"), "pairs of plain numbers"),
        (cvat_mask(PATCH, 0, 0, width=9), "do not fill the mask's 9 x 3 pixels"),
        (element("mask", rle=10**12, left=0, top=0, width=10**6, height=10**6), "more than"),
        (element("star"), "not a box, polygon"),
    ],
)
def test_a_bad_shape_is_named_with_its_file_and_place(tmp_path, bad, cause):
    file = with_shapes(tmp_path, [cvat_box(1, 2, 3, 4) if isinstance(bad, str) else BOX, bad])

    with pytest.raises(InputError, match=f"{file.name}, shape 2.*{cause}"):
        read_truth(tmp_path)


def test_cvat_for_video_is_refused_with_the_export_to_choose(tmp_path, cli):
    box = cvat_box(1, 2, 30, 40, frame=0, outside=0)
    cvat_file(tmp_path / "annotations.xml", f'<track id="0" label="cat">{box}</track>')

    outcome = cli("dataset", "import", tmp_path, tmp_path / "set")

    assert outcome.status and "CVAT for video" in outcome.err
    assert 'in the format "CVAT for images 1.1"' in outcome.err


@pytest.mark.parametrize(
    ("written", "actual"),
    [
        ("..\\photos\\day 1\\a.png", "photos/day 1/a.png"),
        ("../photos/other.png", "photos/other.png"),
        ("C:\\Users\\ann\\a.png", "json/a.png"),
        ("/home/ann/a.jpg", "json/a.png"),
        ("before renaming.png", "json/a.png"),
        ("..\\..\\Desktop\\batch\\a.png", "images/a.png"),
        (None, "json/a.png"),
    ],
)
def test_labelme_finds_its_image(tmp_path, written, actual):
    save(tmp_path / actual, noise())
    labelme_file(tmp_path / "json/a.json", [BOX], imagePath=written)

    dataset = import_dataset(tmp_path / "json", tmp_path / "set")

    assert dataset.table["image"].tolist() == [f"../{actual}"]


@pytest.mark.parametrize("suffix", ["png", "json"])
def test_an_embedded_image_is_used_only_where_the_file_is_missing(tmp_path, suffix):
    for k in range(2):
        image = {"imagePath": f"{k}.{suffix}", "imageData": png_text(noise(k))}
        labelme_file(tmp_path / f"json/{k}.json", [BOX], **image)
    save(tmp_path / "json/1.png", noise(1))

    dataset = import_dataset(tmp_path / "json", tmp_path / "set")

    assert dataset.table["image"].tolist() == ["embedded-images/0.png", "../json/1.png"]
    np.testing.assert_array_equal(dataset.samples.images[0].load(), noise(0))


def test_two_files_for_one_image_are_refused(tmp_path):
    for name in ("ann", "bob"):
        labelme_file(tmp_path / f"{name}.json", [BOX], imagePath="a.png")

    with pytest.raises(InputError, match=r"a.png is annotated twice, in .*ann.json and .*bob.json"):
        read_truth(tmp_path)


def test_a_labelme_folder_lists_empty_images_and_never_skips_a_damaged_file(tmp_path):
    labelme_file(tmp_path / "a.json", [])
    packed = gzip.compress(labelme_file(tmp_path / "b.json", [BOX], imagePath="").read_bytes())
    (tmp_path / "c.json.gz").write_bytes(packed)
    write(tmp_path / "settings.json", "{}")

    boxes = read_truth(tmp_path)

    assert (boxes.image_names, boxes.image.tolist()) == (("a.png", "b", "c"), [1, 2])
    assert "settings.json" in boxes.notices[0]
    write(tmp_path / "d.json", "")
    with pytest.raises(InputError, match=r"d\.json, line 1"):
        read_truth(tmp_path)


def test_class_folders_with_labelme_flags_stay_class_folders(tmp_path):
    class_folders(tmp_path / "photos", 2)
    labelme_file(tmp_path / "photos/bar/0.json", [], flags={"blurred": True})

    assert len(import_dataset(tmp_path / "photos", tmp_path / "set")) == 6


def test_coco_that_was_converted_from_labelme_stays_coco(tmp_path):
    entry = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}
    content = {"images": [{"id": 1, "imagePath": "a.png"}], "annotations": [entry]}

    assert read_truth(write(tmp_path / "a.json", json.dumps(content))).format == "coco"


def test_a_cvat_project_keeps_its_subsets_and_videos(tmp_path):
    subsets, images, tasks = ["Train", "Train", "Test"], [], ""
    for k, subset in enumerate(subsets):
        name, attributes = f"frame_00000{k % 2}", f'subset="{subset}" task_id="{k}"'
        save(tmp_path / f"export/images/{subset}/{name}.PNG", noise(k))
        images.append(cvat_image(name, [cvat_box(10, 20, 50, 40)], attributes))
        tasks += f"<task><id>{k}</id><name>clip {k}</name><mode>interpolation</mode></task>"
    meta = f"<meta><project><tasks>{tasks}</tasks></project></meta>"
    cvat_file(tmp_path / "export/annotations.xml", meta, *images)

    table = import_dataset(tmp_path / "export", tmp_path / "set").table

    assert table["split"].tolist() == ["train", "train", "test"]
    assert table["video"].tolist() == ["clip 0", "clip 1", "clip 2"]
    assert table["image"][2] == "../export/images/Test/frame_000000.PNG"


def test_several_cvat_exports_may_repeat_an_image_name(tmp_path):
    for k, task in enumerate(("one", "two")):
        save(tmp_path / f"tasks/{task}/images/a.png", noise(k))
        file = cvat_file(
            tmp_path / f"tasks/{task}/x.xml", cvat_image("a.png", [cvat_box(1, 2, 30, 40)])
        )
    file.write_text(file.read_text().replace("utf-8", "utf-16"), encoding="utf-16")

    names = import_dataset(tmp_path / "tasks", tmp_path / "set").names()

    assert names.tolist() == ["../tasks/one/images/a.png", "../tasks/two/images/a.png"]


@pytest.mark.parametrize("tool", ["labelme", "cvat"])
def test_predict_takes_the_boxes(tmp_path, job, cli, tool):
    rows = [(label, box) for file, label, box in job.rows if file == "s0.png"]
    if tool == "cvat":
        boxes = [cvat_box(*box, label=label) for label, box in rows]
        source = cvat_file(tmp_path / "a.xml", cvat_image("s0.png", boxes))
    else:
        shapes = [shape("rectangle", [box[:2], box[2:]], label) for label, box in rows]
        source = labelme_file(tmp_path / "s0.json", shapes, imagePath="..\\old\\s0.png")
    arguments = "predict", job.model, job.root / "images/s0.png", "--json", "--boxes"

    assert cli(*arguments, source).json == cli(*arguments, job.root / "objects.csv").json
