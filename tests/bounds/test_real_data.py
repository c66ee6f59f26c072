"""Reference figures on public data. These tests need VISCTX_TEST_DATA."""

import json
from dataclasses import replace

import pytest

from visctx import average_precision
from visctx.bounds import context_bound, read_detections, read_truth
from visctx.errors import InputError


@pytest.mark.parametrize(
    ("key", "truth", "detections", "mean_ap"),
    [
        ("kitti-val/frustum", "label_2", "frustum", 78.192),
        ("voc2007-test/mobilenet-yolov3", "Annotations", "results/mobilenet-yolov3", 78.033),
        ("voc2007-test/ssd300", "Annotations", "results/ssd300", 80.329),
    ],
)
def test_golden_bounds(test_data, real_data, key, truth, detections, mean_ap):
    golden = json.loads((test_data / "golden" / "bounds.json").read_text())[key]["classes"]
    folder = real_data(key.split("/")[0])

    result = context_bound(
        folder / truth, folder / detections, rule="voc", permutations=99
    ).to_dict()

    assert result["map"] == pytest.approx(mean_ap, abs=0.001)
    for row, expected in zip(result["classes"], golden, strict=True):
        assert (row["ap"], row["baseline"]) == pytest.approx(
            (expected["ap"], expected["baseline"]), abs=0.001
        )
        for ours, theirs in ((row, expected), (row["other_classes"], expected["other_classes"])):
            assert ours["relation"] == theirs["relation"]
            for name, tolerance in (("bound", 0.01), ("search_gain", 0.01), ("chance", 0.15)):
                assert ours[name] == pytest.approx(theirs[name], abs=tolerance)


def test_voc_rule_figures(real_data):
    folder = real_data("cartucho-85")
    result = context_bound(folder / "ground-truth", folder / "detection-results", permutations=0)
    assert result.map == pytest.approx(31.048, abs=0.001)

    folder = real_data("multiformat-voc100")
    result = context_bound(
        folder / "gts/pascalvoc_format", folder / "dets/abs_xyx2y2", permutations=0
    )
    assert result.map == pytest.approx(61.387, abs=0.001)

    folder = real_data("kitti-val")
    truth = replace(read_truth(folder / "label_2"), format="text")  # no regions
    result = context_bound(truth, folder / "frustum", iou=[0.5, 0.7], permutations=0)
    aps = [
        [row.ap for row in level.classes if row.detections]
        for level in (result, *result.other_ious)
    ]
    assert aps[0] + aps[1] == pytest.approx([88.62, 68.21, 71.09, 83.58, 57.97, 38.41], abs=0.005)


@pytest.mark.parametrize(("rule", "mean_ap"), [("coco", 61.003), ("voc", 61.091)])
def test_every_format_of_the_same_boxes_gives_the_same_result(real_data, rule, mean_ap):
    folder = real_data("multiformat-voc100")
    voc = read_truth(folder / "gts/pascalvoc_format")
    sizes = dict(zip(voc.image_names, voc.image_sizes, strict=True))
    names = [
        "coco_format_v1",
        "coco_format_v2",
        "yolo_format",
        "labelme_format",
        "cvat_format",
        "cvat_format/annotations.xml",
        "openimages_format/all_bounding_boxes.csv",
    ]
    truths = [replace(voc, difficult=[]), *(folder / "gts" / name for name in names)]
    sized = read_detections(folder / "dets/abs_xywh", layout="xywh")
    others = [sized, folder / "dets/rel_xywh", folder / "dets/coco_format"]
    runs = [(truth, folder / "dets/abs_xyx2y2") for truth in truths] + [
        (truths[0], d) for d in others
    ]

    results = [context_bound(*run, rule=rule, sizes=sizes, permutations=3) for run in runs]

    assert results[0].map == pytest.approx(mean_ap, abs=0.001)
    for result in results[1:]:
        assert result.to_dict()["classes"] == results[0].to_dict()["classes"]


@pytest.mark.parametrize(
    ("truth", "detections", "mean_ap"),
    [
        ("coco-val2017/instances.json", "coco-detectors/faster-rcnn.json", 49.24),
        ("coco-val2017/instances.json", "coco-detectors/ssd-fpn.json", 55.37),
        ("camera-traps/truth.json", "camera-traps/yolov8.json", 54.93),
    ],
)
def test_whole_runs_of_real_detectors_raise_no_alarm(real_data, truth, detections, mean_ap):
    files = (real_data(path.split("/")[0]).parent / path for path in (truth, detections))
    assert average_precision(*files).map == pytest.approx(mean_ap, abs=0.01)


def test_results_with_cocos_ids_join_yolo_labels(real_data):
    folder = real_data("coco-val2017")
    listed = read_truth(folder / "instances.json")
    sizes = dict(zip(listed.image_names, listed.image_sizes, strict=True))

    result = average_precision(folder / "labels", folder / "yolov4.json", sizes=sizes)

    assert (result.map, result.map_50_95) == pytest.approx((33.310, 17.436), abs=0.01)


def test_published_misreadings_are_refused(real_data):
    folder = real_data("coco-val2017")
    with pytest.raises(InputError, match=r"from 0 to 7\d in the detections, and from 1 to 90"):
        context_bound(folder / "instances.json", folder / "yolov4-as-published.json")

    folder = real_data("multiformat-voc100")
    wrong = read_detections(folder / "dets/abs_xyx2y2", names=folder / "gts/yolo_format/obj.names")
    with pytest.raises(InputError, match="class numbering"):
        context_bound(folder / "gts/coco_format_v1", wrong)
    with pytest.raises(InputError, match="--detection-layout xywh"):
        read_detections(folder / "dets/abs_xywh")
