import json

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.formats.samples import write
from visctx import average_precision
from visctx.annotations.overlap import best_overlap, packed
from visctx.bounds import Boxes, context_bound
from visctx.formats.joining.join import join
from visctx.metrics.matching import Matcher
from visctx.metrics.rules import FP, IGNORED, RULES, TP


def assert_equals_pycocotools(truth, detections):
    reference = COCO(str(truth))
    run = COCOeval(reference, reference.loadRes(str(detections)), "bbox")
    run.evaluate()
    run.accumulate()
    run.summarize()
    aps = 100 * run.eval["precision"][..., 0, -1].mean(axis=1)
    names = [reference.cats[key]["name"] for key in run.params.catIds]
    expected = {
        n: [ap[0], ap[5], ap.mean()] for n, ap in zip(names, aps.T, strict=True) if ap[0] >= 0
    }

    result = context_bound(truth, detections, iou=[0.5, 0.75], permutations=0)
    alone = average_precision(truth, detections, iou=0.75)

    twelve = [100 * figure if figure >= 0 else None for figure in run.stats]
    assert list(alone.coco.values()) == pytest.approx(twelve, abs=1e-6)
    assert {row.name for row in result.classes} == set(expected)
    for row in alone.classes:
        assert [row.ap, row.ap_50_95] == pytest.approx(expected[row.name][1:], abs=1e-6)
    assert [alone.map, alone.map_50_95] == pytest.approx(np.mean([*expected.values()], axis=0)[1:])
    for row, strict in zip(result.classes, result.other_ious[0].classes, strict=True):
        assert [row.ap, strict.ap, row.ap_50_95] == pytest.approx(expected[row.name], abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_coco_ap_equals_pycocotools_with_crowds_ties_and_crowded_images(seed, tmp_path):
    rng = np.random.default_rng(seed)
    ids, step = [100, 9, 20][: 1 + seed % 3], [1, 0.1, 8, 16][seed % 4]

    def entry():
        # A coarse grid gives many IoUs that tie, or that equal a threshold.
        box = (step * np.append(rng.integers(0, 4, 2), rng.integers(3, 7, 2))).tolist()
        return {
            "image_id": int(rng.choice(ids)),
            "category_id": int(rng.choice([1, 7])),
            "bbox": box,
        }

    content = {
        "info": {},
        "images": [{"id": key} for key in ids],
        "categories": [{"id": key, "name": f"c{key}"} for key in (7, 1, 3)],
        "annotations": [
            entry() | {"id": k, "area": (16 * (k % 8)) ** 2, "iscrowd": int(k % 9 == 0)}
            for k in range(1, 41)
        ],
    }
    results = [entry() | {"score": int(rng.integers(6)) / 5} for _ in range(260)]
    assert_equals_pycocotools(
        write(tmp_path / "t.json", json.dumps(content)),
        write(tmp_path / "d.json", json.dumps(results)),
    )


def test_coco_ap_equals_pycocotools_on_real_data(real_data):
    folder = real_data("cocoapi-100")
    assert_equals_pycocotools(
        folder / "instances_val2014_100.json", folder / "instances_val2014_fakebbox100_results.json"
    )


def tp_labels(truth, boxes, classes, rule="voc"):
    found = Boxes.from_arrays("a" * len(boxes), classes, boxes, -np.arange(len(boxes)))
    return Matcher(join(truth, found), rule).tp_labels(0.5).tolist()


def test_the_voc_rule_takes_the_nearest_box_even_if_it_is_taken_and_the_coco_rule_a_free_one():
    truth = Boxes.from_arrays("aa", "xx", [[0, 0, 20, 20], [4, 0, 24, 20]])
    boxes = [[0, 0, 20, 20], [1, 0, 21, 20]]
    assert tp_labels(truth, boxes, "xx") == [TP, FP]
    assert tp_labels(truth, boxes, "xx", "coco") == [TP, TP]


def test_the_voc_rule_adds_a_pixel_and_ignores_difficult_boxes():
    truth = Boxes.from_arrays("aa", "xx", [[0, 0, 9, 9], [50, 0, 59, 9]], difficult=[False, True])
    boxes = [[0, 0, 9, 4], [50, 0, 59, 9]]
    assert tp_labels(truth, boxes, "xx") == [TP, IGNORED]
    assert tp_labels(truth, boxes, "xx", "coco") == [FP, IGNORED]


def test_kitti_regions_ignore_false_positives_and_unreported_classes_are_dropped():
    spots = [[100 * k, 0, 100 * k + 50, 50] for k in range(4)]
    truth = Boxes.from_arrays("aaaa", ["Car", "DontCare", "Van", "Truck"], spots, format="kitti")
    assert tp_labels(truth, spots, ["Car"] * 4) == [TP, IGNORED, IGNORED, FP]
    assert tp_labels(truth, [*spots, spots[2]], ["Car"] * 4 + ["Van"])[2:] == [FP, FP, TP]

    def scored(*classes):
        found = Boxes.from_arrays("aa", classes, [spots[0], spots[3]], [1, 1])
        return {r.name: r.errors for r in context_bound(truth, found, permutations=0).classes}

    assert scored("Car", "Car") == {"Car": {"background": 1, "other_class": 0, "localisation": 0}}
    assert list(scored("Car", "Truck")) == ["Car", "Truck"]


@pytest.mark.parametrize("coverage", [False, True])
def test_the_best_overlap_equals_that_of_pycocotools(coverage):
    xywh = np.random.default_rng(0).uniform(1, 20, (2, 30, 4))
    image = np.arange(30) % 3
    boxes, others = (Boxes.from_arrays(image, "x" * 30, each, layout="xywh") for each in xywh)
    plain = mask.iou(xywh[0], xywh[1], [coverage] * 30) * (image[:, None] == image)

    value, row = best_overlap(packed(boxes, 0.0), image, others, image, coverage=coverage)

    np.testing.assert_allclose(value, plain.max(axis=1))
    assert row.tolist() == np.where(plain.any(axis=1), plain.argmax(axis=1), -1).tolist()


def test_the_help_offers_every_rule(cli):
    assert "|".join(RULES) in cli("bound", "--help").out


@pytest.mark.parametrize(
    ("name", "truth", "detections", "expected", "eleven_point"),
    [
        ("voc2007-test", "Annotations", "results/ssd300", 80.329, 77.715),
        ("voc2007-test", "Annotations", "results/mobilenet-yolov3", 78.033, 75.214),
    ],
)
def test_voc_ap_equals_the_reference_figures(
    real_data, name, truth, detections, expected, eleven_point
):
    result = average_precision(real_data(name) / truth, real_data(name) / detections)
    assert (result.map, result.map_50_95) == (pytest.approx(expected, abs=0.001), None)
    assert result.map_11_point == pytest.approx(eleven_point, abs=0.001)
