"""The bound and rescoring on public detectors, beside the findings of Barnea and Ben-Shahar.

python experiments/bounds/run.py DATA [--only-rescoring]

DATA holds the folders that README.md lists. The tables are written beside this file.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visctx.bounds import BoundResult, context_bound, read_detections, read_truth, validate_rescorer
from visctx.formats.tables import write_csv
from visctx.metrics.error_types import ERROR_TYPES

DETECTORS = {
    "VOC2007 MobileNet-YOLOv3": (
        "voc2007-test/Annotations",
        "voc2007-test/results/mobilenet-yolov3",
    ),
    "VOC2007 SSD300": ("voc2007-test/Annotations", "voc2007-test/results/ssd300"),
    "KITTI Frustum": ("kitti-val/label_2", "kitti-val/frustum"),
    "COCO YOLOv4": ("coco-val2017/instances.json", "coco-val2017/yolov4.json"),
    "COCO Faster R-CNN": ("coco-val2017/instances.json", "coco-detectors/faster-rcnn.json"),
    "COCO SSD-FPN": ("coco-val2017/instances.json", "coco-detectors/ssd-fpn.json"),
    "Camera traps YOLOv8": ("camera-traps/truth.json", "camera-traps/yolov8.json"),
}
GROUPS = {"Camera traps YOLOv8": "camera-traps/groups.csv"}
ONLY_RESCORED = ("COCO YOLOv4", "COCO SSD-FPN")
LEFT_OUT = ("toaster", "hair drier")  # of the means, as in the paper
CLASS_COLUMNS = ["iou", "name", "positives", "ap", "baseline", "bound", "random_gain"]
TEST_COLUMNS = ["relation", "search_gain", "chance", "p_value", "q_value"]


def findings(result: BoundResult) -> dict[str, Any]:
    rows = [row for row in result.classes if row.name not in LEFT_OUT]
    result = replace(result, classes=rows)
    helped = [row.best for row in rows if row.best.relation]
    others = result.summary(other_classes=True)
    found = {
        "iou": result.iou,
        "classes": len(rows),
        "map": result.map,
        **result.summary(),
        "random_gain": np.mean([row.random_gain for row in rows]),
        "other_classes_beyond_chance": others["gain_beyond_chance"],
        "other_classes_passing": others["passing"],
        "percent_co_occurrence_only": 100 * np.mean([best.co_occurrence_only for best in helped]),
        "percent_gaining_2": 100 * np.mean([row.best.search_gain >= 2 for row in rows]),
        "percent_own_class": 100 * np.mean([best.own_class for best in helped]),
        "largest_exact_minus_ratio": max(row.best.bound - row.best.ratio_bound for row in rows),
    }
    for kind in ERROR_TYPES:
        if measured := [row.capacity[kind] for row in rows if kind in row.capacity]:
            found[f"capacity_{kind}"] = np.mean([each.accuracy for each in measured])
            found[f"chance_{kind}"] = np.mean([each.chance for each in measured])
            others_only = [each.other_classes for each in measured]
            found[f"other_classes_beyond_chance_{kind}"] = np.mean(
                [c.accuracy - c.chance for c in others_only]
            )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only-rescoring", action="store_true")
    arguments = parser.parse_args()
    data = arguments.data
    tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
    columns = CLASS_COLUMNS + TEST_COLUMNS + [f"other_classes.{name}" for name in TEST_COLUMNS]
    for detector, (truth, detections) in DETECTORS.items():
        boxes = read_truth(data / truth), read_detections(data / detections)
        groups = data / GROUPS[detector] if detector in GROUPS else None
        validation = validate_rescorer(*boxes, groups=groups)
        rescoring = pd.DataFrame([*validation.fitted[2], validation.fitted[1]])
        found = {"rescoring": rescoring.assign(iou=validation.fitted[0])}
        print(f"{detector}: {validation}", flush=True)
        if detector not in ONLY_RESCORED and not arguments.only_rescoring:
            result = context_bound(*boxes, iou=[0.5, 0.75], groups=groups)
            found["summary"] = pd.DataFrame(map(findings, (result, *result.other_ious)))
            found["classes"] = result.to_pandas()[columns]
        for name, table in found.items():
            table.insert(0, "detector", detector)
            tables[name].append(table)
    for name, parts in tables.items():
        write_csv(Path(__file__).with_name(f"{name}.csv"), pd.concat(parts).round(4))


if __name__ == "__main__":
    main()
