"""Shapes of input from public bug reports: the right value, or a message that names the cause."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.formats import samples
from tests.formats.samples import DETECTIONS, TRUTH, write
from visctx.bounds import context_bound, simulate
from visctx.errors import InputError

BOX = [10, 10, 20, 20]


@pytest.fixture
def coco(cli, tmp_path):
    """Run `bound` on one object and the given results."""

    def run(*results, ids=(1,), box=BOX):
        truth = {
            "images": [{"id": key, "file_name": f"p{n}.jpg"} for n, key in enumerate(ids)],
            "categories": [{"id": 1, "name": "cat"}, {"id": 90, "name": "dog"}],
            "annotations": [{"id": 0, "image_id": ids[0], "category_id": 1, "bbox": box}],
        }
        usual = {"image_id": 1, "category_id": 1, "bbox": BOX, "score": 0.9}
        found = json.dumps([usual | result for result in results])
        files = write(tmp_path / "t.json", json.dumps(truth)), write(tmp_path / "d.json", found)
        return cli("bound", *files, "--json", "--permutations", 3)

    return run


@pytest.mark.parametrize(("listed", "used"), [(1, 1), ("cam2_07", "cam2_07"), ("42", 42), (7, 7.0)])
def test_ids_of_any_type_and_annotation_zero_score_perfectly(coco, listed, used):
    assert coco({"image_id": used}, ids=[listed]).json["map"] == 100


def test_results_may_name_images_by_their_stem(coco):
    assert coco({"image_id": "p0"}).json["map"] == 100


def test_colliding_ids_are_both_named(coco):
    assert "42 (p0.jpg) and '42' (p1.jpg)" in coco({}, ids=[42, "42"]).err


def test_detections_on_unknown_images_are_counted_and_refused(coco):
    outcome = coco({}, {"image_id": 9}, {"image_id": 9})
    assert outcome.status == 1
    assert "entry 2: 2 of 3 detections" in outcome.err
    assert "list: 9. It has 1." in outcome.err


def test_no_detections_give_zero_and_a_note(coco):
    outcome = coco()
    assert outcome.json["map"] == outcome.json["classes"][0]["bound"] == 0
    assert "no detections" in outcome.err


def test_unknown_categories_show_both_ranges(coco):
    error = coco({"category_id": 0}, {"category_id": 79}).err
    assert "from 0 to 79 in the detections, and from 1 to 90 in the ground truth" in error
    assert "numbering" in error


@pytest.mark.parametrize("empty", [[10, 10, 0, 20], [10, 30, 20, -20], [30, 30, -20, -20]])
def test_a_detection_without_area_is_false_and_counted(coco, empty):
    outcome = coco({"bbox": empty}, {"score": 0.5})
    assert outcome.json["map"] == 50
    assert "overlap nothing: 1" in outcome.err


def test_a_box_past_the_image_is_not_clipped(coco):
    assert coco({"bbox": [0, 10, 30, 20]}, box=[-40, 10, 70, 20]).json["map"] == 0
    assert coco({"bbox": [-3, 10, 33, 20]}, box=[-3, 10, 33, 20]).json["map"] == 100


def test_ties_keep_file_order_and_bring_a_note(coco):
    false_positive = {"bbox": [60, 60, 20, 20]}
    assert coco({}, false_positive).json["map"] == 100
    assert coco(false_positive, {}).json["map"] == 50
    assert "commonest score" in coco(false_positive, {}).err


@pytest.mark.parametrize("truth", samples.TRUTH_WRITERS)
@pytest.mark.parametrize("found", samples.DETECTION_WRITERS)
def test_any_two_formats_join(truth, found, tmp_path):
    files = truth(tmp_path / "t", TRUTH), found(tmp_path / "d", DETECTIONS)
    result = context_bound(*files, rule="voc", sizes=samples.SIZES, permutations=0)
    assert [row.ap for row in result.classes] == [100, 25]


def test_relative_boxes_need_sizes_for_pixels_and_for_spatial_relations(tmp_path):
    truth = samples.yolo(tmp_path / "t", TRUTH)
    with pytest.raises(InputError, match="--images or --sizes"):
        context_bound(truth, samples.text(tmp_path / "p", DETECTIONS))
    result = context_bound(truth, samples.yolo(tmp_path / "d", DETECTIONS), rule="voc")
    assert [row.ap for row in result.classes] == [100, 25]
    assert "Only co-occurrence" in result.notes[0]


def test_sizes_supply_the_images_without_a_label_file(tmp_path):
    truth = samples.text(tmp_path / "t", TRUTH)
    (truth / "c.txt").unlink()
    found = samples.text(tmp_path / "d", [*DETECTIONS, ("c", 0, 1, 1, 9, 9, 0.99)])
    with pytest.raises(InputError, match="no label file, add --images or --sizes"):
        context_bound(truth, found)
    assert context_bound(truth, found, sizes=samples.SIZES).classes[0].ap == 50


def test_sizes_read_as_corners_are_refused_until_the_option_settles_it(cli, tmp_path):
    truth = write(tmp_path / "t" / "a.txt", "cat 20 20 50 50").parent
    found = write(tmp_path / "d" / "a.txt", "cat .9 20 20 30 30").parent
    assert "--detection-layout xywh" in cli("bound", truth, found).err
    for layout, expected in (("xywh", 100), ("xyxy", 0)):
        assert (
            cli("bound", truth, found, "--detection-layout", layout, "--json").json["map"]
            == expected
        )


def test_a_numbering_that_is_valid_but_shifted_is_refused():
    truth, found = simulate(100, 3)
    shifted = replace(found, label=(found.label + 1) % 3, class_ids=("0", "1", "2"))
    with pytest.raises(InputError, match="class numbering"):
        context_bound(truth, shifted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iou": 50}, "IoU threshold is 50"),
        ({"iou": np.nan}, "IoU threshold is nan"),
        ({"bins": 0}, "bins is 0"),
        ({"rule": "x"}, "rule 'x' is unknown"),
        ({"groups": {"000000": 1}}, "no group for 000001"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        context_bound(*simulate(5), **options)
