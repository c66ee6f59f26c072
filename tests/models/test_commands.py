"""Train, evaluate, predict, extract and export, as a user runs them."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import visctx
from tests.images import SHAPES, class_folders, write_manifest
from visctx.datasets import samples
from visctx.models.contributions import blanked_versions, contributions

SMALL = ("--patches", 16)


def test_evaluation_writes_what_it_reports(job, cli, tmp_path):
    result = cli("evaluate", job.model, job.dataset, "--out", tmp_path / "out", "--json").json

    assert (result["rows"], result["training_rows"], result["mean_class_accuracy"]) == (9, 0, 100)
    assert (
        pd.read_csv(tmp_path / "out/confusion.csv", index_col=0).values.tolist() == result["matrix"]
    )
    assert len(pd.read_csv(tmp_path / "out/predictions.csv")) == 9
    assert all(
        visctx.read_image(tmp_path / f"out/{n}.png").std() > 0 for n in ("confusion", "mistakes")
    )


def test_training_rows_are_left_out_or_declared(job, cli, tmp_path):
    cli("dataset", "import", job.root / "objects.csv", tmp_path / "set", "--test-fraction", 1)

    default = cli("evaluate", job.model, tmp_path / "set", "--json")
    asked = cli("evaluate", job.model, job.dataset, "--split", "all", "--json")

    assert (default.json["rows"], default.json["left_out"]["training"]) == (9, 36)
    assert (asked.json["rows"], asked.json["training_rows"]) == (45, 36)
    assert "left out" in default.err and "too high" in asked.err
    cli("train", job.dataset, tmp_path / "all", "--split", "all", "--features", "gist64")
    refused = cli("evaluate", tmp_path / "all", job.dataset)
    assert refused.status == 1 and "training rows" in refused.err


def test_classes_are_matched_by_name(job, cli, tmp_path):
    names = {"bar": "a stranger", "disc": "DISC", "ring": "ring"}
    rows = [(file, names[shape], box) for file, shape, box in job.rows]
    write_manifest(tmp_path / "other.csv", rows, prefix=f"{job.root}/images/")
    cli("dataset", "import", tmp_path / "other.csv", tmp_path / "set", "--test-fraction", 1)

    result = cli("evaluate", job.model, tmp_path / "set", "--json").json

    assert result["matrix"] == [[0, 0, 0], [0, 3, 0], [0, 0, 3]]
    assert result["left_out"]["unknown_class"] == 15


def test_test_rows_do_not_reach_the_model(job, tmp_path):
    shutil.copytree(job.root, tmp_path / "copy")
    dataset = visctx.Dataset.open(tmp_path / "copy/set")
    for name in set(dataset.names()[dataset.rows("test")]):
        dataset.path(name).unlink()

    visctx.train(dataset, preset="paper", patches=16).save(tmp_path / "model")

    assert (tmp_path / "model").read_bytes() == job.model.read_bytes()


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_one_seed_gives_one_model_whatever_the_cores_and_the_cache(job, cli, tmp_path, preset):
    for name, jobs in (("cold", 2), ("warm", 1)):
        cli("train", job.dataset, tmp_path / name, "--preset", preset, "--jobs", jobs, *SMALL)
    engine = visctx.Engine(jobs=3, cache=None)
    visctx.train(visctx.Dataset.open(job.dataset), preset=preset, patches=16, engine=engine).save(
        tmp_path / "none"
    )

    assert len({(tmp_path / name).read_bytes() for name in ("cold", "warm", "none")}) == 1
    assert (
        cli("evaluate", tmp_path / "cold", job.dataset, "--json").json["mean_class_accuracy"] == 100
    )


def test_predictions_at_boxes_need_no_classes(job, cli, tmp_path):
    lines = [f"{file},{a},{b},{c},{d}" for file, _, (a, b, c, d) in job.rows]
    (tmp_path / "boxes.csv").write_text("\n".join(["image,xmin,ymin,xmax,ymax", *lines]))

    for boxes in (tmp_path / "boxes.csv", job.root / "objects.csv"):
        answers = cli(
            "predict", job.model, job.root / "images/s0.png", "--boxes", boxes, "--json"
        ).json
        assert [(a["label"], a["x"]) for a in answers] == [
            (row[1], x) for row, x in zip(job.rows, (60, 150, 240), strict=False)
        ]
        assert all(
            a["label"] == max(a["probabilities"], key=a["probabilities"].get) for a in answers
        )


def test_attention_finds_an_object_and_explains_it(job, cli, tmp_path):
    options = ("--attend", 2, "--out", tmp_path / "out", "--explain", "--json")

    answers = cli("predict", job.model, job.root / "images/s1.png", *options).json

    x, y = answers[0]["x"], answers[0]["y"]
    assert any(
        a <= x <= c and b <= y <= d for file, _, (a, b, c, d) in job.rows if file == "s1.png"
    )
    assert sorted(p.name for p in tmp_path.glob("out/*.png")) == [
        "001-s1-why-1.png",
        "001-s1-why-2.png",
        "001-s1.png",
    ]


def test_an_explanation_credits_the_part_that_carries_the_class(job):
    """The wide window holds the object too, and must not pass for context."""
    dataset, engine = visctx.Dataset.open(job.dataset), visctx.Engine()
    model = visctx.train(dataset, preset="paper", features="gist256,gist512")
    hits = []
    for row in dataset.rows("test"):
        sample = dataset.samples.take(np.array([row]))
        given = contributions(model, blanked_versions(sample, sample.images[0].load()), engine)
        truth = model.classes.index(sample.boxes.labels[0])
        hits.append({name: own.argmax() == truth for name, own in given.items()})

    accuracy = pd.DataFrame(hits).mean()
    assert min(accuracy["as it is"], accuracy["object alone"]) > 0.8
    assert max(accuracy["context alone"], accuracy["neither"]) < 0.6


def test_two_models_are_compared_on_the_same_rows(job, cli, tmp_path):
    model = visctx.Model.load(job.model)
    replace(model, classes=[*model.classes[1::-1], *model.classes[2:]]).save(tmp_path / "weak")
    weak = visctx.evaluate(tmp_path / "weak", job.dataset)

    options = "--against", tmp_path / "weak", "--out", tmp_path / "out", "--json"
    result = cli("evaluate", job.model, job.dataset, *options).json

    lead = result["lead"]
    assert json.loads((tmp_path / "out/evaluation.json").read_text("utf-8"))["lead"] == lead
    assert f"is {lead['value']:.1f} points" in (tmp_path / "out/index.html").read_text("utf-8")
    assert lead["value"] == pytest.approx(result["mean_class_accuracy"] - weak.mean_class_accuracy)
    assert lead["low"] <= lead["value"] <= lead["high"] and lead["value"] > 0
    same = weak.compare(weak)  # nine rows that agree do not show that all would
    assert same["low"] < same["value"] == 0 < same["high"] and same["rows"] == result["rows"]
    with pytest.raises(visctx.InputError, match="different rows"):
        weak.compare(visctx.evaluate(job.model, job.dataset, split="train"))


def test_a_plain_folder_gives_features_that_its_dictionary_reproduces(cli, tmp_path):
    folder, out = class_folders(tmp_path / "in", 2), tmp_path / "f.npz"

    first = cli("extract", folder, "--out", out, *SMALL)
    cli(
        "extract",
        folder / "ring",
        "--out",
        tmp_path / "g.csv",
        "--dictionary",
        tmp_path / "f.dictionary",
    )

    stored, table = np.load(out), pd.read_csv(tmp_path / "g.csv")
    assert "only under one dictionary" in first.err
    assert stored["features"].shape == (6, 16 + 544) and stored["files"][4] == "ring/0.png"
    np.testing.assert_array_equal(table.drop(columns="file").to_numpy("f4"), stored["features"][4:])


def test_a_models_dictionary_gives_the_features_that_it_was_trained_on(job, cli):
    cli("extract", job.dataset, *SMALL)

    assert cli("extract", job.dataset, "--dictionary", job.model, "--json").json["computed"] == 0


def test_each_photograph_is_decoded_once(job, monkeypatch, tmp_path):
    reads, read = [], samples.read_image
    monkeypatch.setattr(
        samples, "read_image", lambda path, *rule: reads.append(path) or read(path, *rule)
    )
    crowd = [("s0.png", "bar", (k, 50, k + 40, 90)) for k in range(70)]
    manifest = write_manifest(tmp_path / "m.csv", job.rows + crowd, prefix=f"{job.root}/images/")

    visctx.extract(visctx.import_dataset(manifest, tmp_path / "set"), features="gist64,gist128")

    assert len(reads) == len(set(reads)) == 15


@pytest.mark.parametrize("preset", ["paper", "tuned"])
@pytest.mark.parametrize("shapes", [SHAPES, SHAPES[:2]])
def test_libsvm_gives_the_same_decision_values_and_votes(cli, tmp_path, shapes, preset):
    svmutil = pytest.importorskip("libsvm.svmutil")
    from visctx.classify.kernel import DistancesTo, gaussian

    dataset = visctx.import_dataset(class_folders(tmp_path / "in", shapes=shapes), tmp_path / "set")
    choices = "--preset", preset, "--features", "gist64,hog64"
    cli("train", dataset.folder, tmp_path / "model", *choices)
    cli("export", tmp_path / "model", "--out", tmp_path / "out", "--dataset", dataset.folder)

    truth, rows = svmutil.svm_read_problem(str(tmp_path / "out/test.libsvm"))
    votes, _, decisions = svmutil.svm_predict(
        truth, rows, svmutil.svm_load_model(str(tmp_path / "out/svm.model")), "-q"
    )

    model = visctx.Model.load(tmp_path / "model")
    result, own = visctx.evaluate(model, dataset), model.classifier
    values = own.blocks[0].scale(model.feature_values(result.samples, visctx.Engine()))
    distances = DistancesTo(own.blocks[0].vectors)(values)
    kernel = gaussian(distances, own.hyperparameters.gamma)
    scores = own.solution.scores(kernel)
    differences = scores[:, :, None] - scores[:, None]
    margins = own.solution.margins(kernel) if preset == "paper" else differences
    np.testing.assert_allclose(decisions, margins[:, *np.triu_indices(len(shapes), 1)], atol=1e-4)
    assert (votes, truth) == ((result.predicted + 1).tolist(), (result.true_class + 1).tolist())


def test_tuned_goes_over_to_landmarks_for_a_large_set(job, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("visctx.classify.ridge_classifier.EXACT_RIDGE_ROWS", 10)
    model = tmp_path / "model"

    trained = cli("train", job.dataset, model, "--features", "gist128")

    assert "Nystrom" in trained.err
    assert cli("evaluate", model, job.dataset, "--json").json["mean_class_accuracy"] == 100


def test_mistakes_get_one_message_and_overwrite_nothing(job, cli, tmp_path):
    image, manifest = job.root / "images/s0.png", job.dataset / "manifest.csv"
    before = image.read_bytes(), manifest.read_bytes()
    visctx.import_dataset(class_folders(tmp_path / "one", shapes=["bar"]), tmp_path / "set")
    mistakes = {
        ("train", tmp_path / "set", tmp_path / "m"): "one class, bar",
        ("train", job.dataset, image): "is not a visctx model",
        ("train", job.root / "images", tmp_path / "m"): "is not a dataset",
        ("train", job.dataset, tmp_path / "m", "--features", "sift256"): "'sift256' is unknown",
        ("train", job.dataset, tmp_path / "m", "--features", "gist32"): "from 64 to 4096",
        ("evaluate", job.model, job.dataset, "--split", "val"): "no split 'val'",
        ("evaluate", job.model, job.dataset, "--out", job.root / "images"): "new or empty folder",
        ("evaluate", image, job.dataset): "not a visctx file",
        ("evaluate", job.dataset, job.model): str(job.dataset),
        ("predict", job.model, tmp_path / "absent.jpg", "--crops"): "absent.jpg does not exist",
        ("extract", job.dataset, "--out", manifest): "is an input",
        ("extract", job.dataset, "--out", tmp_path / "f.xls"): ".npz or .csv",
        ("extract", job.dataset, "--shard", "2/2"): "count from 0",
        ("dataset", "show", job.dataset, "--out", image): "is an input",
        ("dataset", "compose", job.dataset, tmp_path / "c"): "no masks",
    }
    for arguments, cause in mistakes.items():
        outcome = cli(*arguments)
        assert (outcome.status, outcome.out) == (1, "") and cause in outcome.err, arguments
    assert before == (image.read_bytes(), manifest.read_bytes())


def test_names_stay_text(job, cli, tmp_path):
    names = {"bar": "=1+1", "disc": "$\\frac{$ [red]<b>", "ring": "../../\x1b[31mup"}
    rows = [(file, names[shape], box) for file, shape, box in job.rows]
    write_manifest(tmp_path / "m.csv", rows, prefix=f"{job.root}/images/")
    work = tmp_path / "a/b"
    cli("dataset", "import", tmp_path / "m.csv", work / "set")
    cli("train", work / "set", work / "model", "--features", "gist64")

    shown = cli("evaluate", work / "model", work / "set", "--out", work / "out").out
    cli("experiment", "confusion", work / "set", "--features", "gist64", "--out", work / "report")
    cli("dataset", "show", work / "set", "--out", work / "sheet.png")

    assert "[red]<b>" in shown and "\x1b" not in shown
    assert "'=1+1" in (work / "out/confusion.csv").read_text()
    assert json.loads((work / "report/results.json").read_text())["classes"] == sorted(
        names.values()
    )
    assert "[red]<b>" not in (work / "report/index.html").read_text(encoding="utf-8")
    assert sorted(p.name for p in tmp_path.iterdir()) == ["a", "cache", "m.csv"]


def test_help_imports_nothing_heavy():
    code = "import sys, visctx.cli; print({'numpy', 'pandas', 'numba', 'PIL'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_gist_separates_real_scenes(real_data, tmp_path):
    dataset = visctx.import_dataset(real_data("scenes8"), tmp_path / "set")

    model = visctx.train(dataset, preset="paper", features="gist256")

    assert visctx.evaluate(model, dataset).mean_class_accuracy >= 72
