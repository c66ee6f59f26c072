"""Evaluation of any predictor, and prediction from Python."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.exceptions import NotFittedError

import visctx
from tests.images import SHAPES, class_folders, write_manifest
from visctx import InputError


def by_filling(images, boxes):
    """Tell the shapes apart by the share of their box that is bright. Scores are negative too."""
    crops = [
        image[top:bottom, left:right]
        for image, (left, top, right, bottom) in zip(images, boxes.astype(int), strict=True)
    ]
    middle = np.array([crop[len(crop) // 2, crop.shape[1] // 2, 0] > 128 for crop in crops])
    filled = np.array([(crop > 128).mean() for crop in crops])
    return np.column_stack([~middle * 5, middle * (filled > 0.5), middle * (filled <= 0.5)]) - 2


FILLING_CLASSES = ["ring", "disc", "bar"]


def test_a_function_is_evaluated_and_reported_under_its_own_order_of_classes(job, tmp_path):
    right = visctx.evaluate(by_filling, job.dataset, classes=FILLING_CLASSES, split="all")
    swapped = visctx.evaluate(by_filling, job.dataset, classes=SHAPES, split="all")

    visctx.write_evaluation(swapped, tmp_path / "out")

    assert right.mean_class_accuracy == 100
    written = json.loads((tmp_path / "out/evaluation.json").read_text())
    assert written["matrix"] == [[0, 0, 15], [0, 15, 0], [15, 0, 0]]
    assert (written["calibration_error"], written["model"]["name"]) == (None, "by_filling")
    assert "score(ring)" in pd.read_csv(tmp_path / "out/predictions.csv")
    assert visctx.read_image(tmp_path / "out/mistakes.png").shape[1] > 1000


def test_the_columns_of_a_returned_table_go_by_their_names(job):
    def as_table(images, boxes):
        return pd.DataFrame(by_filling(images, boxes), columns=FILLING_CLASSES)

    assert visctx.evaluate(as_table, job.dataset, classes=SHAPES).mean_class_accuracy == 100


def test_every_form_of_one_model_gives_one_evaluation(job):
    model, classifier = visctx.Model.load(job.model), visctx.ContextClassifier.load(job.model)
    expected = visctx.evaluate(model, job.dataset)

    for same in (classifier, job.model):
        assert visctx.evaluate(same, job.dataset).to_dict() == expected.to_dict()
    wrapped = visctx.evaluate(lambda *given: model(*given), job.dataset, classes=model.classes)

    np.testing.assert_allclose(wrapped.probabilities, expected.probabilities, atol=1e-9)
    assert wrapped.to_dict()["calibration_error"] is not None


def test_a_classifier_keeps_its_own_cache_setting_and_its_training_rows_out(job, tmp_path):
    everything = visctx.import_dataset(job.root / "objects.csv", tmp_path / "set", test_fraction=1)

    result = visctx.evaluate(visctx.ContextClassifier.load(job.model), everything)

    assert result.left_out["training"] == 36
    assert not (tmp_path / "cache").exists()


def test_a_function_gets_whole_read_only_images_and_boxes_inside_them(job, tmp_path):
    boxes = [(-20, 150, 40, 260), (299.5, 10, 320, 10.2), *((k, 5, k + 9, 20) for k in range(70))]
    rows = [("s0.png", SHAPES[k % 2], box) for k, box in enumerate(boxes)]
    manifest = write_manifest(tmp_path / "m.csv", rows, prefix=f"{job.root}/images/")
    cropped = visctx.import_dataset(manifest, tmp_path / "boxes", test_fraction=1)
    whole = visctx.import_dataset(
        class_folders(tmp_path / "in", 1), tmp_path / "set", test_fraction=1
    )
    calls = []

    def record(images, boxes):
        calls.append((images, boxes))
        return np.ones((len(images), 3))

    for dataset in (cropped, whole):
        visctx.evaluate(record, dataset, classes=SHAPES)

    (first, given), *_, (last, entire) = calls
    assert [len(images) for images, _ in calls] == [32, 32, 8, 3]
    assert given[:2].tolist() == [[0, 150, 40, 200], [299, 10, 300, 11]]
    assert first[0] is calls[2][0][-1] and first[0].shape == (200, 300, 3)
    assert not last[0].flags.writeable and entire.tolist() == [[0, 0, 96, 96]] * 3


@pytest.mark.parametrize(
    ("model", "classes", "message"),
    [
        (lambda images, _: np.ones((len(images), 2)), SHAPES, r"shape \(9, 2\), where \(9, 3\)"),
        (lambda images, _: ["bar"] * len(images), SHAPES, "not an array of numbers"),
        (lambda images, _: np.full((len(images), 3), np.nan), SHAPES, r"NaN .* s?.*\.png"),
        (by_filling, None, r"Give classes=\["),
        (by_filling, ["bar", "bar", "disc"], "none twice"),
        (by_filling, ["cat", "dog", "cow"], "matched by name"),
        (by_filling, set(SHAPES), "Give a list, in column order"),
        ({}, SHAPES, "A dict is neither"),
    ],
)
def test_a_faulty_predictor_gets_a_message(job, model, classes, message):
    with pytest.raises(InputError, match=message):
        visctx.evaluate(model, job.dataset, classes=classes)


def test_a_models_own_classes_cannot_be_replaced(job):
    with pytest.raises(InputError, match="has the classes bar, disc, ring"):
        visctx.evaluate(job.model, job.dataset, classes=FILLING_CLASSES)
    with pytest.raises(NotFittedError):
        visctx.evaluate(visctx.ContextClassifier(), job.dataset)


def test_paths_arrays_and_boxes_in_any_form_give_the_same_predictions(job):
    model, path = visctx.Model.load(job.model), job.root / "images/s0.png"
    image, (_, labels, boxes) = visctx.read_image(path), zip(*job.rows[:3], strict=True)
    expected = model.predict([path], boxes=job.root / "objects.csv")

    for images in (path, str(path), image, Image.open(path), [image] * 3, np.stack([image] * 3)):
        found = model.predict(images, boxes=np.array(boxes))
        np.testing.assert_array_equal(found.probabilities, expected.probabilities)

    assert expected.labels == list(labels)
    assert model.predict(image, boxes=boxes[1]).labels == [labels[1]]
    assert model.predict(image, boxes=[]).labels == []
    assert len(model.predict(image[..., 0]).labels) == 1
    np.testing.assert_array_equal(
        model.predict(image, attend=2).probabilities, model.predict(path, attend=2).probabilities
    )


def test_boxes_that_do_not_fit_the_images_get_a_message(job):
    image = visctx.read_image(job.root / "images/s0.png")
    mistakes = {
        "2 images and 3 boxes": ([image] * 2, [[0, 0, 9, 9]] * 3),
        "names image files": (image, job.root / "objects.csv"),
        "Sample 0 has the box": (image, [[0, 0, 9]]),
        "Give uint8": (image / 255, None),
        "a relative box": (image, [[0.1, 0.1, 0.8, 0.8]]),
        r"has shape \(3, 200, 300\)": (image.transpose(2, 0, 1), None),
    }
    for message, (images, boxes) in mistakes.items():
        with pytest.raises(InputError, match=message):
            visctx.predict(job.model, images, boxes=boxes)


def test_every_result_converts_to_json_and_pandas_and_has_a_short_repr(job):
    settings = visctx.Settings(experiments="window", features="colour64")
    results = [
        visctx.Dataset.open(job.dataset),
        visctx.evaluate(job.model, job.dataset),
        visctx.predict(job.model, job.root / "images", boxes=job.root / "objects.csv"),
        visctx.extract(job.dataset, features="colour64"),
        visctx.run_study(job.dataset, settings),
    ]

    assert [len(result.to_pandas()) for result in results] == [45, 9, 45, 45, 1]
    assert all("ring" in result._repr_html_() for result in results[:4])
    for result in [*results, visctx.Model.load(job.model)]:
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False))
        assert re.fullmatch(rf"<{type(result).__name__}[^\n]{{,200}}>", repr(result))
