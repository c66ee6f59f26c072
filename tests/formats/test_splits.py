"""Data sets laid out as their own kits do it, through `bound` and `dataset import`."""

import json

import numpy as np
import pytest

from tests.formats.layouts import (
    KITTI,
    LAYOUTS,
    TRAIN,
    VAL,
    YOLO,
    hits,
    kitti,
    listing,
    mean_ap,
    voc,
    write_image,
    yolo,
)
from tests.formats.samples import write
from visctx import InputError, import_dataset
from visctx.bounds import Boxes, Rescorer, context_bound, fit_rescorer, read_detections, read_truth


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_split_that_the_detector_ran_on_is_scored(layout, tmp_path):
    truth = layout(tmp_path)

    assert mean_ap(truth, hits(VAL)) == 100
    assert mean_ap(truth, hits(VAL[:1])) == 50
    assert mean_ap(truth, hits(VAL + TRAIN[:1])) == pytest.approx(60)
    assert mean_ap(truth, hits(VAL), split="all") == pytest.approx(40)
    assert mean_ap(truth, hits(TRAIN), split="Train") == 100


@pytest.mark.parametrize("layout", LAYOUTS)
def test_import_keeps_the_declared_split(layout, tmp_path):
    dataset = import_dataset(layout(tmp_path / "in"), tmp_path / "set")

    tested = dataset.column("image")[dataset.rows("test")]
    assert (len(dataset), dataset.classes) == (5, ["cat"])
    assert sorted(name[-10:-4] for name in tested) == VAL


@pytest.mark.parametrize(("layout", "labels"), [(voc, "Annotations"), (kitti, "training/label_2")])
def test_lists_are_found_from_the_folder_of_labels(cli, tmp_path, layout, labels):
    found = listing(tmp_path / "det_test_cat.txt", VAL, "{} .9 10 10 30 30")

    outcome = cli("bound", layout(tmp_path / "in") / labels, found, "--json")

    assert outcome.json["map"] == 100 and "3 in train" in outcome.err


def test_images_in_no_list_are_left_out_of_an_import_unless_it_splits_anew(tmp_path, caplog):
    root = voc(tmp_path / "in")
    listing(root / "ImageSets/Main/trainval.txt", TRAIN[1:])

    assert len(import_dataset(root, tmp_path / "set")) == 4 and TRAIN[0] in caplog.text
    assert len(import_dataset(root, tmp_path / "set", test_fraction=0.4)) == 5


def test_one_folder_for_training_and_validation_is_split_anew(tmp_path):
    config = yolo(tmp_path / "in", "{kind}", "train: images\nval: images")

    assert import_dataset(config, tmp_path / "set").splits == {"train": 4, "test": 1}


def test_folders_in_image_names_declare_splits_and_tables_may_cover_all_of_them(tmp_path):
    names = [f"/home/test/{name}" for name in ("train/1", "train/2", "val/1", "val/2")]
    truth = Boxes.from_arrays(names, ["cat"] * 4, [[10, 10, 30, 30]] * 4)
    table = write(tmp_path / "light.csv", "image,light\nval/1,1\nval/2,2\ntrain/1,3\ntrain/2,4")
    groups = dict(zip(names[::-1], "abcc", strict=True))

    assert mean_ap(truth, hits(names[2:]), context=table, groups=groups) == 100
    assert mean_ap(truth, hits(["1", "2"]), split="val") == 100


def test_equal_scores_are_taken_in_the_order_of_file_names_as_coco_ids_would_be():
    truth = Boxes.from_arrays(["labels/val/1", "2.jpg"], ["cat", "dog"], [[10, 10, 30, 30]] * 2)

    assert context_bound(truth, hits("21"), rule="coco", permutations=0).classes[0].ap == 100


def test_missing_kitti_results_need_a_list(cli, tmp_path):
    for name in TRAIN + VAL:
        write(tmp_path / f"label_2/{name}.txt", KITTI.format("Car", "10 10 30 30", ""))
    for name in VAL:
        write(tmp_path / f"found/{name}.txt", KITTI.format("car", "10 10 30 30", " .9"))
    command = "bound", tmp_path / "label_2", tmp_path / "found", "--json"

    assert "results for 2 of the 5 images" in cli(*command).err
    assert cli(*command, "--split", listing(tmp_path / "mine.lst", VAL)).json["map"] == 100
    assert cli(*command, "--split", "all").json["map"] == pytest.approx(40)
    assert "neither a file nor a split" in cli(*command, "--split", "val").err
    assert "names none" in cli(*command, "--split", listing(tmp_path / "x.lst", "ab")).err
    assert "leaves out" in cli(*command, "--split", listing(tmp_path / "y.lst", TRAIN)).err


@pytest.mark.parametrize(("count", "written"), [(2, (1, 2)), (80, (13, 90))])
@pytest.mark.parametrize("named", [False, True])
def test_ultralytics_predictions_join_yolo_labels(cli, tmp_path, count, written, named):
    names = [f"class {k}" for k in range(count)]
    config = write(tmp_path / "in/data.yaml", f"names: {names}")
    numbers = (0, 1) if count == 2 else (11, 79)
    results = []
    for name, number, category in zip(VAL, numbers, written, strict=True):
        write(tmp_path / f"in/labels/{name}.txt", f"{number} .5 .5 .5 .5")
        write_image(tmp_path / f"in/images/{name}.png")
        place = {"image_id": int(name), "file_name": f"{name}.png", "bbox": [10, 10, 20, 20]}
        results.append({**place, "category_id": category, "score": 0.9})
    found = write(tmp_path / "predictions.json", json.dumps(results))

    assert cli("bound", config, found, "--json", *["--names", config] * named).json["map"] == 100


def test_a_data_yaml_may_give_only_the_number_of_classes(tmp_path):
    write(tmp_path / "labels/a.txt", "1 .5 .5 .5 .5")

    assert read_truth(write(tmp_path / "data.yaml", "nc: 3")).class_names == ("0", "1", "2")
    with pytest.raises(InputError, match="below 10,000"):
        read_truth(write(tmp_path / "data.yaml", "nc: [200, 200]"))


def test_pose_results_take_their_keypoints_from_the_truth(tmp_path):
    results = tmp_path / "runs/pose/predict/labels"
    for name in TRAIN + VAL:
        write(tmp_path / f"in/labels/{name}.txt", f"{YOLO} .4 .4 .6 .6")
        write(results / f"{name}.txt", f"{YOLO} .4 .4 .6 .6 .9")
    truth = write(tmp_path / "in/data.yaml", "names: [cat]\nkpt_shape: [2, 2]")
    fit_rescorer(truth, results, groups="none").save(tmp_path / "rescorer")

    assert mean_ap(truth, results) == 100
    boxes = Rescorer.load(tmp_path / "rescorer").read(results)
    np.testing.assert_array_equal(boxes.xyxy[0], [0.25, 0.25, 0.75, 0.75])
    with pytest.raises(InputError, match="no score"):
        read_detections(tmp_path / "in/labels")
    write(results / "000001.txt", f"{YOLO} .4 .4 .6 .6 .9 7")
    with pytest.raises(InputError, match="without tracking"):
        mean_ap(truth, results)
