"""Each benchmark's own rule: dense scenes, LVIS, KITTI, oriented boxes and VOC's 11 points."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.formats.samples import write
from visctx import InputError, average_precision
from visctx.annotations.overlap import best_overlap, packed
from visctx.bounds import (
    Boxes,
    context_bound,
    fit_rescorer,
    read_detections,
    read_truth,
    simulate,
    validate_rescorer,
    write_scores,
)
from visctx.formats.joining.join import join
from visctx.metrics.matching import Matcher
from visctx.metrics.ranking import Ranking
from visctx.metrics.rules import FP, IGNORED, RULES, TP


def shelf(objects, false_positives=0):
    """Return one image's objects, and detections of all of them below some false positives."""
    boxes = [[20 * k, 0, 20 * k + 10, 10] for k in range(objects + false_positives)]
    truth = Boxes.from_arrays(["a"] * objects, ["can"] * objects, boxes[:objects], format="coco")
    n = len(boxes)
    return truth, Boxes.from_arrays(["a"] * n, ["can"] * n, boxes, np.arange(1, n + 1) / n)


def test_the_cap_rises_only_where_the_ground_truth_does_not_fit_under_it():
    dense, fitting = average_precision(*shelf(300)), average_precision(*shelf(100, 100))

    assert (dense.map, dense.settings["max_detections"]) == (100, 300)
    assert "rises from 100 to 300" in dense.notes[0]
    assert (fitting.map, fitting.settings["max_detections"]) == (0, 100)
    assert average_precision(*shelf(300, 100)).map == pytest.approx(75)


def test_the_caller_sets_the_cap_under_any_rule_and_in_every_function():
    assert average_precision(*shelf(300), max_detections=100).map == pytest.approx(33.66, abs=0.01)
    assert average_precision(*shelf(300), rule="voc", max_detections=150).map == 50
    for function in (context_bound, fit_rescorer, validate_rescorer):
        settings = function(*simulate(6), rule="kitti", max_detections=2).settings
        assert (settings["rule"], settings["max_detections"]) == ("kitti", 2)
    with pytest.raises(InputError, match="max_detections is 0"):
        average_precision(*shelf(3), max_detections=0)


def lvis_files(folder, seed):
    rng, categories, images = np.random.default_rng(seed), [2, 3, 5, 8, 13], [30, 4, 100, 7, 12]

    def entry():
        return {
            "image_id": int(rng.choice(images, p=[0.8, 0.05, 0.05, 0.05, 0.05])),
            "category_id": int(rng.choice(categories)),
            "bbox": np.append(rng.integers(0, 5, 2), rng.integers(3, 8, 2)).tolist(),
        }

    def some_categories():
        return rng.choice(categories, 2, replace=False).tolist()

    content = {
        "images": [
            {"id": key, "neg_category_ids": some_categories()}
            | {"not_exhaustive_category_ids": some_categories()}
            for key in images
        ],
        "categories": [{"id": key, "name": f"c{key}", "frequency": "f"} for key in categories],
        "annotations": [
            entry() | {"id": k, "area": 9, "ignore": k % 11 == 0} for k in range(1, 80)
        ],
    }
    results = [entry() | {"score": int(rng.integers(30)) / 30} for _ in range(600)]
    results[0] |= {"bbox": [1, 1, 0, 4], "score": 1.0}
    return write(folder / "t.json", json.dumps(content)), write(
        folder / "d.json", json.dumps(results)
    )


@pytest.mark.parametrize("seed", range(6))
def test_lvis_ap_equals_that_of_the_lvis_package(seed, tmp_path, monkeypatch):
    lvis = pytest.importorskip("lvis")
    monkeypatch.setattr(np, "float", float, raising=False)  # the package predates NumPy 1.24
    truth, detections = lvis_files(tmp_path, seed)
    run = lvis.LVISEval(str(truth), str(detections), "bbox")
    run.evaluate()
    run.accumulate()
    aps = 100 * run.eval["precision"][..., 0].mean(axis=1)
    expected = dict(zip((f"c{key}" for key in run.params.cat_ids), aps.T, strict=True))

    result = average_precision(truth, detections)

    assert result.settings["rule"] == "lvis"
    for row in result.classes:
        reference = expected[row.name]
        assert [row.ap, row.ap_50_95] == pytest.approx([reference[0], reference.mean()], abs=1e-6)


def test_lvis_scores_a_class_only_where_it_was_checked(tmp_path):
    lists = [([], []), ([], []), ([1], []), ([], [1])]
    box, elsewhere = [0, 0, 9, 9], [50, 50, 9, 9]
    content = {
        "images": [
            {"id": k, "neg_category_ids": absent, "not_exhaustive_category_ids": incomplete}
            for k, (absent, incomplete) in enumerate(lists)
        ],
        "categories": [{"id": 1, "name": "cup"}],
        "annotations": [{"image_id": k, "category_id": 1, "bbox": box} for k in (0, 3)],
    }
    truth = write(tmp_path / "t.json", json.dumps(content))
    found = Boxes.from_arrays("01233", ["cup"] * 5, [elsewhere] * 4 + [box], [1] * 5, layout="xywh")

    assert Matcher(join(truth, found)).tp_labels(0.5).tolist() == [FP, IGNORED, FP, IGNORED, TP]
    assert "--rule lvis" in average_precision(truth, found, rule="coco").notes[0]


def kitti_labels(annotated, detected, format="kitti"):
    names, boxes = zip(*annotated, ("Car", [900, 0, 950, 50]), strict=True)
    truth = Boxes.from_arrays("a" * len(names), names, boxes, format=format)
    names, boxes = zip(*detected, strict=True)
    found = Boxes.from_arrays("a" * len(names), names, boxes, -np.arange(len(names)))
    rule = None if format == "kitti" else "kitti"
    return Matcher(join(truth, found, special_classes_of=rule), rule).tp_labels(0.5).tolist()


@pytest.mark.parametrize("format", ["kitti", "csv"])
def test_kitti_neighbours_excuse_one_class_by_iou_and_dontcare_any_by_coverage(format):
    whole, part = [0, 0, 100, 100], [0, 0, 30, 30]
    detected = [("Car", whole), ("Car", whole), ("Car", part), ("Pedestrian", whole)]

    assert kitti_labels([("Van", whole)], detected, format) == [IGNORED, FP, FP, FP]
    assert kitti_labels([("Person_sitting", whole)], detected, format) == [FP, FP, FP, IGNORED]
    assert kitti_labels([("DontCare", whole)], detected, format) == [IGNORED] * 4
    assert kitti_labels([("Van", whole)], [("Van", whole), detected[0]], format) == [TP, IGNORED]


def test_kitti_adds_no_pixel_and_needs_more_than_the_threshold():
    detected = [("Car", [0, 0, 10, 5]), ("Car", [0, 0, 10, 5.1])]
    assert kitti_labels([("Car", [0, 0, 10, 10])], detected) == [FP, TP]


def test_kittis_neighbours_raise_pedestrians_by_the_reference_figure(real_data, monkeypatch):
    folder = real_data("kitti-val")
    joined = join(folder / "label_2", folder / "frustum")
    assert average_precision(joined.annotated, joined.as_read).settings["rule"] == "kitti"

    # The reference figure changes only the neighbours, and keeps the VOC rule's matching.
    monkeypatch.setitem(RULES, "kitti", replace(RULES["voc"], neighbours=RULES["kitti"].neighbours))
    aps = Ranking(Matcher(joined), [0.5]).aps()

    assert aps[joined.truth.class_names.index("Pedestrian")] == pytest.approx(73.02, abs=0.02)


def test_the_11_point_ap_samples_precision_at_tenths_of_recall(cli, tmp_path):
    truth = write(tmp_path / "t/a.txt", "cat 0 0 9 9\ncat 20 0 29 9").parent
    found = write(tmp_path / "d/a.txt", "cat .9 0 0 9 9").parent

    result = cli("bound", truth, found, "--json").json

    assert (result["map"], result["map_11_point"]) == pytest.approx((50, 600 / 11))
    assert "11-point mAP, as papers on VOC2007 print it, is 54.55" in cli("bound", truth, found).out
    assert average_precision(truth, found, rule="coco").map_11_point is None


def oriented(corners):
    masks = tuple([ring.ravel().tolist()] for ring in corners)
    xyxy = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    return Boxes.from_arrays(range(len(xyxy)), "x" * len(xyxy), xyxy, masks=masks, oriented=True)


def test_the_overlap_of_oriented_boxes_equals_opencvs():
    rng = np.random.default_rng(0)
    shapes = rng.uniform([40, 40, 5, 5, 0], [60, 60, 50, 50, 180], (2, 200, 5))
    shapes[:, :20, 4] = 0
    first, second = np.array(
        [[cv2.boxPoints(((x, y), (w, h), angle)) for x, y, w, h, angle in side] for side in shapes]
    )
    shared = np.array(
        [cv2.intersectConvexConvex(*pair)[0] for pair in zip(first, second, strict=True)]
    )
    plain = shared / (shapes[..., 2:4].prod(axis=2).sum(axis=0) - shared)
    boxes, image = packed(oriented(first), 0.0), np.arange(200)

    for others, expected in ((second, plain), (second[:, ::-1], plain), (first, 1)):
        iou, _ = best_overlap(boxes, image, oriented(others), image)
        np.testing.assert_allclose(iou, expected, atol=1e-4)


RISING, FALLING = "0 .1 .85 .85 .1 .9 .15 .15 .9", "0 .1 .15 .15 .1 .9 .85 .85 .9"


@pytest.mark.parametrize("sizes", [None, {"a": (200, 100)}])
@pytest.mark.parametrize(
    ("label", "result", "expected"),
    [
        (FALLING, RISING, 0),
        (FALLING, FALLING, 100),
        (FALLING, "0 .5 .5 .8 .8", 100),
        ("0 .5 .5 .8 .8", RISING, 100),
        ("0 .1 .2 .15 .1 .9 .85 .88 .9", RISING, 0),  # drawn by hand, and not quite a rectangle
        (FALLING + " .5 .55", RISING, 100),  # a polygon
    ],
)
def test_oriented_boxes_overlap_as_rotated_boxes(tmp_path, sizes, label, result, expected):
    truth, found = write(tmp_path / "t/a.txt", label), write(tmp_path / "d/a.txt", result + " .9")
    assert context_bound(truth.parent, found.parent, sizes=sizes, permutations=3).map == expected


@pytest.mark.parametrize(("line", "expected"), [(RISING, 0), (FALLING, 100)])
def test_ultralytics_oriented_results_are_read_and_rewritten(tmp_path, line, expected):
    truth = read_truth(write(tmp_path / "t/7.txt", FALLING).parent)
    poly = [100 * float(word) for word in line.split()[1:]]
    entry = {"image_id": 7, "file_name": "7.jpg", "category_id": 1, "score": 0.9, "poly": poly}
    found = read_detections(write(tmp_path / "predictions.json", json.dumps([entry])))

    assert average_precision(truth, found, sizes={"7": (100, 100)}).map == expected
    assert (
        average_precision(
            replace(truth, oriented=False, masks=None), found, sizes={"7": (100, 100)}
        ).map
        == 100
    )
    write_scores(found, [0.5], tmp_path / "new.json")
    assert json.loads((tmp_path / "new.json").read_text()) == [entry | {"score": 0.5}]
