"""Input that a model was not made for: unfamiliar images, scenes without boxes, and deep images."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

import visctx
from tests.images import texture
from tests.models.test_stored import STORED
from visctx.formats.images import RANGE_BY_BIT_DEPTH


def unlike_images():
    letter = np.full((600, 450, 3), 245, np.uint8)
    for line in range(22):
        words = "Context helps the recognition of objects in scenes, it seems"[line:]
        cv2.putText(letter, words, (12, 30 + 25 * line), cv2.FONT_HERSHEY_TRIPLEX, 0.5, (9, 9, 9))
    rng = np.random.default_rng(3)
    return [
        letter,
        np.zeros((300, 300, 3), np.uint8),
        np.full((240, 320, 3), (40, 90, 200), np.uint8),
        rng.integers(256, size=(400, 400, 3), dtype=np.uint8),
        rng.normal(128, 30, (256, 256)).astype(np.uint8),
    ]


def test_noise_blanks_and_text_are_unfamiliar_and_new_drawn_images_are_not(tmp_path):
    toys = visctx.render_dataset(tmp_path / "toys", classes=3, items=4, backgrounds=4, views=2)
    model = visctx.train(toys, preset="paper", features="colour64")

    ordinary = [toys.samples.images[row].load() for row in toys.rows("all-new")]

    assert model.predict(unlike_images()).unfamiliar.all()
    assert not model.predict(ordinary).unfamiliar.any()


def test_about_one_real_test_image_in_a_hundred_is_unfamiliar(real_data, cli, tmp_path):
    root = real_data("scenes8")
    visctx.import_dataset(root, tmp_path / "set")
    cli("train", tmp_path / "set", tmp_path / "model", "--features", "colour64")

    answers = cli("predict", tmp_path / "model", root / "test", "--json").json

    assert len(answers) == 160 and sum(answer["unfamiliar"] for answer in answers) <= 4
    assert visctx.predict(tmp_path / "model", unlike_images()).unfamiliar.all()


def test_the_command_marks_unfamiliar_images_and_needs_boxes_for_a_model_of_boxes(
    job, cli, tmp_path
):
    Image.fromarray(unlike_images()[1]).save(tmp_path / "blank.png")

    refused = cli("predict", job.model, job.root / "images/s0.png")
    shown = cli("predict", job.model, tmp_path / "blank.png", "--crops")

    assert refused.status == 1
    assert all(option in refused.err for option in ("--boxes", "--attend", "--crops"))
    assert "unfamiliar" in shown.out and "1 of 1 are unfamiliar" in shown.err


def thermal(k, warm):
    """Counts of a thermal camera. The classes differ in temperature alone."""
    return 7800 + 200 * warm + texture(k)[..., 0].astype(np.uint16)


@pytest.fixture
def thermal_files(tmp_path):
    paths = []
    for k in range(20):
        paths.append(tmp_path / "in" / ("cold", "warm")[k % 2] / f"{k}.tif")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        counts = thermal(k, k % 2)
        counts[5, k] = 65535  # a hot pixel
        tifffile.imwrite(paths[-1], counts)
    return paths


def test_one_range_serves_a_dataset_and_travels_with_its_model(thermal_files, tmp_path):
    dataset = visctx.import_dataset(tmp_path / "in", tmp_path / "set", test_fraction=0.3)
    visctx.train(dataset, preset="paper", features="colour64").save(tmp_path / "model")
    warm_only = visctx.import_dataset(tmp_path / "in", tmp_path / "other", test_fraction=0.3)
    warm_only.recipe["intensity_range"] = [8000, 8255]
    model = visctx.Model.load(tmp_path / "model")

    assert model.intensity_range == pytest.approx((7800, 8255), abs=25)
    assert visctx.evaluate(model, dataset).mean_class_accuracy == 100
    np.testing.assert_array_equal(*(visctx.evaluate(model, d).scores for d in (dataset, warm_only)))
    for warm, label in enumerate(("cold", "warm")):
        assert model.predict(Image.fromarray(thermal(77, warm))).labels == [label]


def test_the_range_comes_from_training_images_alone(thermal_files, tmp_path):
    before = visctx.import_dataset(tmp_path / "in", tmp_path / "set")
    for k, name in enumerate(before.names()[before.rows("test")]):
        tifffile.imwrite(before.path(name), thermal(50 + k, 100))

    after = visctx.import_dataset(tmp_path / "in", tmp_path / "set")

    assert after.table.equals(before.table)
    assert after.recipe["intensity_range"] == before.recipe["intensity_range"]


def test_the_range_is_part_of_the_cache_key_and_of_the_dictionary(thermal_files, cli, tmp_path):
    options = "--features", "colour64", "--out"
    cli("extract", tmp_path / "in", *options, tmp_path / "both.npz")
    cli("extract", tmp_path / "in/warm", *options, tmp_path / "alone.npz")
    dictionary = "--dictionary", tmp_path / "both.dictionary"
    cli("extract", tmp_path / "in/warm", *dictionary, *options, tmp_path / "alike.npz")

    both, alone, alike = (
        np.load(tmp_path / f"{n}.npz")["features"] for n in ("both", "alone", "alike")
    )

    np.testing.assert_array_equal(alike, both[10:])
    assert np.abs(alone - alike).max() > 20


@pytest.mark.parametrize("open_image", [str, Image.open])
def test_the_estimator_finds_the_range_of_paths_and_pillow_images(thermal_files, open_image):
    labels = [path.parent.name for path in thermal_files]
    classifier = visctx.ContextClassifier("paper", features="colour64")

    classifier.fit(map(open_image, thermal_files[:14]), labels[:14])

    assert classifier.predict(list(map(open_image, thermal_files[14:]))).tolist() == labels[14:]


def test_a_model_of_version_1_keeps_its_rule_and_cannot_tell_what_is_unfamiliar(tmp_path):
    visctx.Model.load(STORED / "model").save(tmp_path / "saved again")
    model = visctx.Model.load(tmp_path / "saved again")
    tifffile.imwrite(tmp_path / "dim.tif", 8 * data.camera().astype(np.uint16))

    deep = model.predict(tmp_path / "dim.tif", crops=True)

    shallow = model.predict(visctx.read_image(tmp_path / "dim.tif", RANGE_BY_BIT_DEPTH), crops=True)
    np.testing.assert_array_equal(deep.probabilities, shallow.probabilities)
    assert deep.unfamiliar is None


def test_a_generator_may_reuse_its_buffer():
    images, labels = list(map(texture, range(8))), ["a", "b"] * 4

    def reusing(pairs):
        buffer = np.empty_like(images[0])
        for image in images:
            buffer[:] = image
            yield (buffer, (9, 9, 99, 99)) if pairs else buffer

    pairs = [(image, (9, 9, 99, 99)) for image in images]
    expected = visctx.ContextClassifier("paper", features="colour64").fit(pairs, labels)
    found = visctx.ContextClassifier("paper", features="colour64").fit(reusing(True), labels)

    np.testing.assert_array_equal(found.predict_proba(reusing(True)), expected.predict_proba(pairs))
    np.testing.assert_array_equal(
        found.model_.predict(reusing(False), crops=True).probabilities, found.predict_proba(images)
    )
