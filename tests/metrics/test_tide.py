"""The AP lost to each type of error, against tidecv."""

import pytest

import visctx
from visctx.formats.joining.join import join
from visctx.metrics.matching import Matcher
from visctx.metrics.tide import TIDE_TYPES, tide_errors


def test_each_kind_of_mistake_gets_its_type():
    truth = visctx.Boxes.from_arrays(
        "aaaa", "xxyx", [[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [90, 0, 99, 10]]
    )
    lefts = {"classification": 40, "localisation": 25, "both": 45, "duplicate": 1, "background": 70}
    boxes = [[left, 0, left + 10, 10] for left in (0, *lefts.values())]
    found = visctx.Boxes.from_arrays("a" * 6, "x" * 6, boxes, [0.9, 0.8, 0.7, 0.6, 0.5, 0.4])

    errors = tide_errors(Matcher(join(truth, found), "coco"), 0.5)

    assert [TIDE_TYPES[k] for k in errors.of_detection[1:]] == list(lefts)
    assert errors.counts == [1] * 6
    assert errors.ap_lost[0] == pytest.approx(50)  # class y goes from nothing to all


def test_the_losses_equal_those_of_tidecv(real_data):
    tidecv = pytest.importorskip("tidecv")
    folder = real_data("cocoapi-100")
    truth = visctx.read_truth(folder / "instances_val2014_100.json")
    found = visctx.read_detections(folder / "instances_val2014_fakebbox100_results.json")
    joined = join(truth, found)
    objects, results = tidecv.Data("truth"), tidecv.Data("results")
    for boxes in (joined.truth, joined.detections):
        for row in range(len(boxes)):
            where = int(boxes.image[row]), int(boxes.label[row])
            box = [*boxes.xyxy[row, :2], *boxes.extent[row]]
            if boxes is joined.truth:
                (objects.add_ignore_region if boxes.crowd[row] else objects.add_ground_truth)(
                    *where, box
                )
            elif joined.positives[where[1]]:  # tidecv would count the other classes as 0
                results.add_detection(*where, boxes.scores[row], box)
    expected = tidecv.TIDE().evaluate(objects, results).fix_main_errors()

    scored = found.select(joined.positives[joined.detections.label] > 0)
    lost = tide_errors(Matcher(join(truth, scored)), 0.5).ap_lost

    assert lost == pytest.approx(list(expected.values()), abs=0.1)
    assert max(lost) > 5
