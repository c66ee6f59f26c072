"""Files that are well formed, and do not mean what they seem to: the right figure, or a stop."""

import gzip
import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest

from tests.formats import samples
from tests.formats.samples import DETECTIONS, TRUTH, write
from visctx import InputError, average_precision
from visctx.bounds import Boxes, read_detections, read_truth, simulate, write_boxes, write_scores
from visctx.formats import files


def as_table(detections):
    """List only the images that have a detection, as most formats do."""
    return detections.with_images(np.unique(detections.image))


def one_image(folder, label, result):
    return write(folder / "t/a.txt", label).parent, write(folder / "d/a.txt", result).parent


@pytest.mark.parametrize(
    "ran", [np.arange(200) < 140, np.arange(200) % 2 == 0, np.arange(200) > 180]
)
def test_a_partial_run_stops_with_both_figures_and_the_options_that_give_them(ran):
    truth, found = simulate(200)
    part = as_table(found.select(ran[found.image]))

    with pytest.raises(InputError, match=r"--split detected .* --split all") as stop:
        average_precision(truth, part)

    for split in ("detected", "all"):
        assert f"{average_precision(truth, part, split=split).map:.2f}" in str(stop.value)


def test_a_perfect_detector_of_single_objects_that_stopped_early_is_noticed():
    truth = Boxes.from_arrays(range(100), ["cat"] * 100, [[0, 0, 9, 9]] * 100)
    found = replace(truth, score=np.linspace(0.5, 1, 100))

    with pytest.raises(InputError, match=r"mAP is 100\.00 .* and 70\.00"):
        average_precision(truth, as_table(found.select(np.arange(70))))
    scattered = found.select(np.random.default_rng(0).permutation(100)[:70])
    assert average_precision(truth, as_table(scattered)).map == 70
    assert average_precision(truth, found.select(np.arange(70))).map == 70  # it lists the others


@pytest.mark.parametrize("least", [0.5, 0.8, 0.95, 0.99, 2])
@pytest.mark.parametrize("objects", [1, 3, 10])
def test_a_weak_detector_is_scored(least, objects):
    truth, found = simulate(300, objects=objects)
    assert average_precision(truth, as_table(found.select(found.scores > least))).map < 100


def renamed(boxes, **names):
    return replace(boxes, class_names=tuple(names.get(name, name) for name in boxes.class_names))


@pytest.mark.parametrize(
    "names",
    [{"cup": "mug"}, {"cup": "tea cup", "plate": "dish"}, {"cup": "a", "plate": "b", "chair": "c"}],
)
def test_synonyms_stop_with_a_class_map_that_gives_the_right_figure(cli, tmp_path, names):
    truth, found = simulate(60)
    write_boxes(truth, tmp_path / "t.csv")
    write_boxes(renamed(found, **names), tmp_path / "d.csv")
    command = "bound", tmp_path / "t.csv", tmp_path / "d.csv", "--permutations", 0, "--json"

    offered = shlex.split(re.search(r"the same, give (.*)\. If not", cli(*command).err)[1])

    assert cli(*command, *offered).json["map"] == average_precision(truth, found).map
    assert cli(*command, *(f"--class-map={new}={new}" for new in names.values())).status == 0
    assert "neither side has" in cli(*command, "--class-map", "mugg=cup").err


def test_a_class_map_may_merge_classes_of_the_ground_truth():
    truth, found = simulate(60)
    merged = found.with_classes(["dish", "dish", "chair"], ("chair", "dish"))

    with pytest.raises(InputError, match="--class-map cup=dish --class-map plate=dish"):
        average_precision(truth, merged)
    result = average_precision(truth, merged, class_map={"cup": "dish", "plate": "dish"})
    assert [row.name for row in result.classes] == ["chair", "dish"]


def test_an_unknown_class_that_lies_elsewhere_is_no_synonym():
    truth, found = simulate(60)
    elsewhere = np.where((found.label == 0)[:, None], found.xyxy + 200, found.xyxy)
    result = average_precision(truth, renamed(replace(found, xyxy=elsewhere), cup="mug"))
    assert "no ground truth to score: mug" in result.notes[0]


def test_typed_spellings_are_one_class_and_listed_ids_are_several(tmp_path):
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9]]
    found = Boxes.from_arrays("aaa", ["car"] * 3, boxes, [3, 2, 1])
    typed = average_precision(Boxes.from_arrays("aaa", ["Car", "car", "car"], boxes), found)
    assert [(row.name, row.ap) for row in typed.classes] == [("car", 100)]

    labels = [f"{k} .{k + 2} .5 .1 .1" for k in range(4)]
    write(tmp_path / "classes.txt", "a b\nA b\na  b\na_b")
    result = average_precision(*one_image(tmp_path, "\n".join(labels), labels[2] + " .9"))
    assert {row.name: row.ap for row in result.classes} == {
        "a b": 0,
        "A b": 0,
        "a b (2)": 100,
        "a_b": 0,
    }


@pytest.mark.parametrize(
    "line",
    [
        "0 .5 .5 .2 .2 {id}",
        "0 {id} .5 .5 .2 .2",
        "0 .1 .1 .3 .1 .3 .3 {id}",
        "0 .1 .15 .15 .1 .9 .85 .85 .9 {id}",
        "car {id} 10 10 50 50",
        "car 10 10 50 40 {id}",
    ],
)
@pytest.mark.parametrize("ids", [(1, 2), (3, 4, 5), (1, 60), (800, 900)])
def test_track_ids_are_never_scores(tmp_path, line, ids):
    if line.startswith("0 {id}") and max(ids) <= 2:
        ids = (1, 3)
    for frame in range(6):
        write(tmp_path / f"{frame}.txt", "\n".join(line.format(id=each) for each in ids))
    with pytest.raises(InputError, match="track ids and not scores"):
        read_detections(tmp_path)
    assert read_truth(tmp_path).score is None


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        ("0 .5 .5 .2 .2 1\n0 .2 .2 .2 .2 1", [1, 1]),
        ("0 .5 .5 .2 .2 87.5\n0 .2 .2 .2 .2 12", [87.5, 12]),
        ("0 .5 .5 .2 .2 87\n0 .2 .2 .2 .2 87", [87, 87]),
        ("car 87 10 10 50 50\ncar 35 20 20 60 60", [87, 35]),
    ],
)
def test_whole_scores_and_percentages_are_still_scores(tmp_path, text, scores):
    assert read_detections(write(tmp_path / "a.txt", text)).scores.tolist() == scores


def test_a_score_in_the_second_column_is_noticed_in_a_file_of_one_box(cli, tmp_path):
    both = one_image(tmp_path, "0 .2 .2 .2 .2", "0 .9 .2 .2 .2 .2")

    assert "Give --score-column 2" in cli("bound", *both).err
    for column, expected in ((2, 100), (6, 0)):
        assert cli("bound", *both, "--score-column", column, "--json").json["map"] == expected


def test_boxes_with_y_before_x_are_noticed(tmp_path):
    truth, found = simulate(40)
    write_boxes(replace(found, xyxy=found.xyxy[:, [1, 0, 3, 2]]), tmp_path / "d.csv")
    with pytest.raises(InputError, match='as "top left bottom right"'):
        average_precision(truth, tmp_path / "d.csv")


def test_relative_arrays_are_not_taken_for_pixels():
    truth = Boxes.from_arrays("a", ["cat"], [[0.1, 0.1, 0.2, 0.2]])
    assert (
        average_precision(truth, Boxes.from_arrays("a", ["cat"], [[0.3, 0.1, 0.4, 0.2]], [1])).map
        == 0
    )


@pytest.mark.parametrize("separator", [" ", ",", ", "])
def test_labels_from_savetxt_take_their_names_whatever_the_separator(tmp_path, separator):
    truth, found = one_image(tmp_path, "", "")
    write(tmp_path / "classes.txt", "cat\ndog")
    np.savetxt(truth / "a.txt", [[1, 0.2, 0.2, 0.2, 0.2]], delimiter=separator)
    write(found / "a.txt", separator.join(["1", ".2", ".2", ".2", ".2", ".9"]))

    assert [(row.name, row.ap) for row in average_precision(truth, found).classes] == [("dog", 100)]
    write_scores(read_detections(found), [0.5], tmp_path / "new")
    assert (tmp_path / "new/a.txt").read_text().endswith(f".2{separator}0.5")


@pytest.mark.parametrize("read", [read_truth, read_detections])
@pytest.mark.parametrize(
    "line",
    ["684,8,273,116,0,4,0,0", "1 2 3 4 5 6 7 8 plane 0", "imagesource:GoogleEarth", "0;.2;.2"],
)
def test_a_layout_that_is_not_read_is_shown(tmp_path, read, line):
    write(tmp_path / "0001.txt", line + "\n")
    with pytest.raises(InputError, match=rf"0001\.txt.*{re.escape(line)}"):
        read(tmp_path)


def coco_pair(folder, *, first_result_id, extra=None):
    """Number 30 files from 0, and give perfect results for all but the first and the last."""
    boxes = [[40 * (k % 7), 40 * (k % 5), 30, 30] for k in range(30)]
    content = {
        "images": [{"id": k, "file_name": f"{k + 1:04}.jpg"} for k in range(30)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [
            {"image_id": k, "category_id": 1, "bbox": boxes[k], **(extra or {})}
            for k in range(1, 29)
        ],
    }
    results = [
        {"image_id": k + first_result_id, "category_id": 1, "bbox": boxes[k], "score": k / 30}
        for k in range(1, 29)
    ]
    return write(folder / "t.json", json.dumps(content)), write(
        folder / "d.json", json.dumps(results)
    )


def test_ids_that_are_stems_of_file_names_are_read_so_if_that_fits_far_better(tmp_path):
    by_id = average_precision(*coco_pair(tmp_path, first_result_id=0))
    by_stem = average_precision(*coco_pair(tmp_path, first_result_id=1))

    assert (by_id.map, by_id.notes, by_stem.map) == (100, [], 100)
    assert "read as the stems of file names" in by_stem.notes[0]


def test_every_notice_is_in_the_json_and_on_the_page(cli, tmp_path):
    truth, found = coco_pair(tmp_path, first_result_id=1, extra={"ignore": 1})
    results = json.loads(found.read_text())
    write(found, json.dumps([*results, results[0] | {"bbox": [1, 1, 0, 0]}]))

    outcome = cli("bound", truth, found, "--json", "--out", tmp_path / "out", "--permutations", 1)

    said = re.findall("^warning: (.*)", outcome.err, re.MULTILINE)
    assert len(said) == 3 and set(said) <= set(outcome.json["notes"])
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert all(words in page for words in ("Neither pycocotools", "overlap nothing", "the stems"))
    assert set(said) <= set(cli("rescore", "validate", truth, found, "--json").json["notes"])


@pytest.mark.parametrize(("first_id", "file_names"), [(0, False), (0, True), (1, False), (1, True)])
def test_coco_results_join_yolo_labels_however_they_count(tmp_path, first_id, file_names):
    write(tmp_path / "classes.txt", "bird\ncat\ndog")
    results = []
    for k in range(12):
        write(tmp_path / f"t/{k}.txt", f"{1 + k % 2} .5 .5 .2 .2")
        entry = {"image_id": k, "category_id": first_id + 1 + k % 2, "bbox": [40, 40, 20, 20]}
        results.append(entry | {"score": 0.9} | ({"file_name": f"{k}.jpg"} if file_names else {}))
    found, sizes = (
        write(tmp_path / "d.json", json.dumps(results)),
        dict.fromkeys(map(str, range(12)), (100, 100)),
    )

    assert average_precision(tmp_path / "t", found, sizes=sizes).map == 100


def test_a_few_coco_results_keep_their_class_numbers(tmp_path):
    truth = write(tmp_path / "t/a.txt", "0 .2 .2 .2 .2\n1 .5 .5 .2 .2").parent
    entry = {"image_id": "a", "category_id": 1, "bbox": [40, 40, 20, 20], "score": 0.9}
    found = write(tmp_path / "d.json", json.dumps([entry]))

    result = average_precision(truth, found, sizes={"a": (100, 100)})

    assert [row.ap for row in result.classes] == [0, 100]


@pytest.mark.parametrize("writer", [samples.coco, samples.table])
def test_compressed_files_are_read_and_written(tmp_path, writer):
    plain = writer(tmp_path / "d", DETECTIONS)
    packed, new = (tmp_path / f"{name}{plain.suffix}.gz" for name in ("results", "new"))
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    truth = samples.coco(tmp_path / "t", TRUTH)

    assert average_precision(truth, packed).map == average_precision(truth, plain).map
    write_scores(read_detections(packed), [0.25] * 3, new)
    assert gzip.decompress(new.read_bytes()).count(b"0.25") == 3


def test_damaged_and_oversized_compressed_files_are_refused(tmp_path):
    packed = tmp_path / "results.json.gz"
    packed.write_bytes(gzip.compress(b" " * 5000))
    with pytest.raises(InputError, match="unpacks to more than"):
        files.read_bytes(packed, limit=1000)
    packed.write_bytes(packed.read_bytes()[:-12])
    with pytest.raises(InputError, match="damaged gzip"):
        read_detections(packed)
    with pytest.raises(InputError, match="Unpack it"):
        read_detections(write(tmp_path / "results.zip", "PK"))
