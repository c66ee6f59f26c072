"""What an audit finds, on models whose use of context is known."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import visctx
from tests.auditing.planted import CLASSES, reads_background, reads_object
from tests.images import class_folders, save, texture
from visctx import InputError
from visctx.auditing.summary import Hits

QUICK = {"classes": CLASSES, "split": "all", "sweep_sample": 0}


def accuracies(summary):
    return [round(row["accuracy"]) for row in summary["conditions"]]


def test_a_model_that_reads_the_object_has_no_gap(planted):
    summary = visctx.audit(reads_object, planted, **QUICK).to_dict()

    assert accuracies(summary) == [100, 100, 33, 100, 100]
    for own in (summary, *summary["classes"]):
        assert own["background_gap"]["low"] < own["background_gap"]["value"] == 0
        assert not own["background_gap"].get("significant")
    assert "does not show" in summary["findings"][0]


def test_a_model_that_reads_the_background_is_caught(planted):
    summary = visctx.audit(reads_background, planted, **QUICK).to_dict()

    assert accuracies(summary) == [100, 33, 100, 100, 0]
    assert summary["background_gap"]["low"] > 90 and summary["box_alone"] < 55
    assert all(own["background_gap"]["significant"] for own in summary["classes"])
    assert "leans on the background" in summary["findings"][0]


def test_the_intervals_of_contrasts_cover_95_percent():
    """Each group holds up to four objects, mostly of one class, which share their luck."""
    rng, covered = np.random.default_rng(0), []
    effects = np.array([0.05, 0.1, 0.2, 0.3, 0.4])
    for _ in range(400):
        groups = np.repeat(np.arange(120), rng.integers(1, 5, 120))
        labels = np.where(
            rng.random(len(groups)) < 0.8, groups % 5, rng.integers(5, size=len(groups))
        )
        luck = np.where(
            rng.random(len(groups)) < 0.6, rng.random(120)[groups], rng.random(len(groups))
        )
        differences = 100.0 * (luck < effects[labels] + 0.05) - 100 * (luck > 0.95)
        found = Hits({}, labels, groups, seed=0).difference(differences)
        covered.append(found["low"] <= 100 * effects.mean() <= found["high"])

    print(f"coverage {100 * np.mean(covered):.1f}%")
    assert 0.93 <= np.mean(covered) <= 0.97


def test_one_changed_answer_in_one_group_is_not_beyond_chance():
    hits = Hits({}, labels=np.arange(8) % 4, groups=np.zeros(8, int), seed=0)

    found = hits.difference(100.0 * (np.arange(8) == 0))

    assert found["low"] < 0 < found["value"] < found["high"]


def test_the_command_writes_a_page_tables_and_the_stimuli(cli, planted, tmp_path):
    model, out = "tests.auditing.planted:reads_background", tmp_path / "out"
    command = "audit", model, planted.folder, "--out", out, "--sample", 12, "--sweep-sample", 3

    summary = cli(*command, "--write-images", "--json").json

    assert (summary["rows"], summary["available_rows"]) == (12, 36)
    assert "12 of the 36 objects" in (out / "index.html").read_text()
    manifest, objects = pd.read_csv(out / "stimuli/manifest.csv"), pd.read_csv(out / "objects.csv")
    assert len(manifest) == len(objects) == 12 * 5 + 3 * 17
    # A model that runs elsewhere gets the same answers from the files.
    images = [visctx.read_image(out / "stimuli" / name) for name in manifest["image"]]
    answers = np.array(CLASSES)[np.argmax(reads_background(images, None), axis=1)]
    assert (
        answers != objects["prediction"]
    ).mean() < 0.3  # grey is a tie, settled in another order
    swaps = objects["condition"].str.endswith("-background")
    assert (answers == objects["donor_class"])[swaps].all()
    assert json.loads((out / "audit.json").read_text())["sweeps"] == summary["sweeps"]
    assert "left from an earlier audit" in cli(*command).err
    assert (out / "stimuli/manifest.csv").exists()


def test_a_killed_run_resumes_unless_the_model_has_changed(planted):
    def run(model, fail_after=np.inf):
        calls = []

        def counted(images, boxes):
            calls.append(len(images))
            if sum(calls) > fail_after:
                raise KeyboardInterrupt
            return model(images, boxes)

        return visctx.audit(counted, planted, **QUICK).to_pandas(), sum(calls)

    expected, everything = run(reads_object)
    with pytest.raises(KeyboardInterrupt):
        run(reads_object, fail_after=2 * 32 * 5)

    assert run(reads_background)[1] == everything == 90 * 5
    resumed, count = run(reads_object)
    assert count == everything - 32 * 5 + len(CLASSES) and resumed.equals(expected)
    assert run(reads_object)[1] == everything


def test_a_model_that_changed_only_for_later_objects_is_not_resumed(planted):
    def run(later, stop_at=np.inf):
        seen = 0

        def model(images, boxes):
            nonlocal seen
            seen += len(images)
            if seen > stop_at:
                raise KeyboardInterrupt
            return (reads_object if seen <= 32 * 5 else later)(images, boxes)

        return visctx.audit(model, planted, **QUICK).to_pandas()

    with pytest.raises(KeyboardInterrupt):
        run(reads_background, stop_at=2 * 32 * 5)

    assert run(reads_object).equals(run(reads_object))


def test_files_of_one_name_are_different_models(planted, tmp_path):
    for k in range(2):
        (tmp_path / f"{k}").mkdir()
        code = f"def f(images, boxes): return [[{k}, 0.5, 0]] * len(images)"
        (tmp_path / f"{k}/model.v2.py").write_text(code)

    audits = [visctx.audit(f"{tmp_path}/{k}/model.v2.py:f", planted, **QUICK) for k in range(2)]

    assert [set(own.to_pandas()["prediction"]) for own in audits] == [{CLASSES[1]}, {CLASSES[0]}]
    assert f"answers {CLASSES[0]} for nearly all" in audits[1].to_dict()["findings"][-1]


def test_a_class_without_a_donor_is_named_and_left_out_of_the_swaps(planted):
    table = planted.table.copy()
    table.loc[table["label"] == "red", "group"] = "one"

    summary = visctx.audit(reads_object, replace(planted, table=table), **QUICK).to_dict()

    assert summary["classes_without_donors"] == ["red"]
    assert [row["rows"] for row in summary["conditions"]] == [90, 90, 90, 60, 60]


def test_images_without_boxes_are_refused(tmp_path):
    dataset = visctx.import_dataset(class_folders(tmp_path / "images"), tmp_path / "set")

    with pytest.raises(InputError, match="needs a box or a mask"):
        visctx.audit(reads_object, dataset, classes=CLASSES)


def test_robust_training_halves_a_planted_gap(cli, tmp_path):
    """The object's tint is a faint sign of its class, and the background's a plain one."""
    lines = ["image,label,xmin,ymin,xmax,ymax"]
    for k in range(90):
        tint = np.eye(3, dtype=np.uint8)[k % 3]
        image = texture(k, 96) // 4 + 150 * tint
        image[32:64, 32:64] = texture(100 + k, 32) // 4 + 80 + 40 * tint
        save(tmp_path / f"{k}.png", image)
        lines.append(f"{k}.png,{CLASSES[k % 3]},32,32,64,64")
    (tmp_path / "objects.csv").write_text("\n".join(lines))
    dataset = visctx.import_dataset(tmp_path / "objects.csv", tmp_path / "set", test_fraction=0.4)
    options = "--features", "colour128,colour512", "--robust", "--json"

    summary = cli("train", dataset.folder, tmp_path / "model", *options).json

    gap = summary["robustness"]["background_gap"]
    assert gap["plain"] > 50 and gap["robust"] < gap["plain"] / 2
    assert summary["robustness"]["original"]["robust"] > 85
    model = visctx.Model.load(tmp_path / "model")
    assert len(model.training.digests) == summary["rows"] == dataset.splits["train"]
