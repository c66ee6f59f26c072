"""A model is never scored on what it was trained on, in whatever form that comes back."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import visctx
from tests.images import save, texture
from visctx import ContextClassifier, InputError

QUICK = {"preset": "paper", "features": "colour64"}
LABELS = ["a", "b"] * 10


def folder_of(root, images, suffix=".png", first=0):
    return [save(root / LABELS[k % 2] / f"{k}{suffix}", v) for k, v in enumerate(images, first)]


@pytest.mark.parametrize("form", ["paths", "arrays", "pillow"])
def test_copies_of_training_images_are_left_out(tmp_path, caplog, form):
    paths = folder_of(tmp_path / "old", map(texture, range(20)))
    given = {
        "paths": paths,
        "arrays": map(visctx.read_image, paths),
        "pillow": map(Image.open, paths),
    }
    ContextClassifier(**QUICK).fit(list(given[form]), LABELS).save(tmp_path / "model")
    copies = [texture(0), texture(1, 200), texture(2)[4:, 3:], texture(3, 96)]
    folder_of(tmp_path / "new", [*copies, *map(texture, range(50, 56))], ".jpg")
    new = visctx.import_dataset(tmp_path / "new", tmp_path / "set", test_fraction=1)

    result = visctx.evaluate(tmp_path / "model", new)

    assert (len(result.rows), result.left_out["training"]) == (6, 4)
    assert "--split test scores them too" in caplog.text
    assert visctx.evaluate(tmp_path / "model", new, split="test").training_rows == 4


def test_drawn_training_images_are_recognised_as_files(tmp_path):
    size = {"classes": 2, "items": 4, "backgrounds": 4, "views": 1}
    toys = visctx.render_dataset(tmp_path / "toys", write_images=True, **size)
    files = visctx.import_dataset(tmp_path / "toys/images", tmp_path / "set", test_fraction=1)

    result = visctx.evaluate(visctx.train(toys, **QUICK), files)

    scored = {files.path(name) for name in files.names()[result.rows]}
    assert scored == {toys.path(name) for name in np.delete(toys.names(), toys.rows("train"))}


@pytest.mark.parametrize(("name", "left_out"), [("Clip {}", 6), ("{}", 0), ("0{}.0", 0)])
def test_named_groups_are_remembered_unless_they_are_bare_numbers(tmp_path, name, left_out):
    for part, column, first, fraction in (("old", "video", 0, 0), ("new", "group", 20, 1)):
        paths = folder_of(tmp_path / part, map(texture, range(first, first + 20)), first=first)
        clips = [name.format(k // 2 + 7 * fraction) for k in range(20)]
        rows = pd.DataFrame({"image": paths, "label": LABELS, column: clips})
        rows.to_csv(tmp_path / f"{part}.csv", index=False)
        visctx.import_dataset(
            tmp_path / f"{part}.csv", tmp_path / f"{part}-set", test_fraction=fraction
        )
    visctx.train(tmp_path / "old-set", **QUICK).save(tmp_path / "model")

    result = visctx.evaluate(tmp_path / "model", tmp_path / "new-set")

    assert result.left_out["training"] == left_out


def test_a_model_can_be_shared_without_thumbnails(cli, tmp_path):
    folder_of(tmp_path / "in", map(texture, range(20)))
    dataset = visctx.import_dataset(tmp_path / "in", tmp_path / "set").folder
    everything = visctx.import_dataset(tmp_path / "in", tmp_path / "all", test_fraction=1)

    cli("train", dataset, tmp_path / "model", "--features", "colour64", "--no-thumbnails")

    assert np.load(tmp_path / "model")["thumbnails/jpeg"].size == 0
    assert visctx.evaluate(tmp_path / "model", everything).left_out["training"] == 16


def test_the_estimators_inner_folds_keep_copies_together():
    images = [texture(k, 140)[shift:][:128] for k in range(20) for shift in (0, 2, 4)]

    model = ContextClassifier(**QUICK).fit(images, np.repeat(LABELS, 3)).model_

    assert model.settings["groups"] == 20


def test_train_reports_no_accuracy_from_its_own_search(job, cli, tmp_path):
    arguments = "train", job.dataset, tmp_path / "model", "--features", "gist64"

    assert "%" not in cli(*arguments).out
    assert cli(*arguments, "--json").json["cross_validated_accuracy"] is None


def test_a_model_tested_only_on_its_training_images_names_the_option(tmp_path):
    images = list(map(texture, range(20)))
    folder_of(tmp_path / "in", images)
    dataset = visctx.import_dataset(tmp_path / "in", tmp_path / "set")

    with pytest.raises(InputError, match="--split test"):
        visctx.evaluate(ContextClassifier(**QUICK).fit(images, LABELS), dataset)
