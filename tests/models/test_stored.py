"""Files that released versions stored. They are never written again."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import visctx
from visctx import InputError

STORED = Path(__file__).parent / "version1"


def test_files_of_format_version_1_open_whole():
    dataset, model = visctx.Dataset.open(STORED / "dataset"), visctx.Model.load(STORED / "model")

    result = visctx.evaluate(model, dataset)

    assert dataset.splits == {"train": 9, "test": 3}
    np.testing.assert_allclose(
        result.probabilities, json.loads((STORED / "expected.json").read_text()), atol=1e-3
    )
    drawn = visctx.extract(STORED / "rendered", dictionary=STORED / "model", features="hmax128")
    assert len(drawn.table) == 16


def test_a_composed_dataset_and_a_dictionary_of_version_1_give_their_features():
    found = visctx.extract(STORED / "composed", dictionary=STORED / "dictionary")

    expected = json.loads((STORED / "composed-features.json").read_text())
    np.testing.assert_allclose(found.values, expected, rtol=0.01, atol=1e-3)


def test_a_model_of_version_1_keeps_its_fill_and_scaling_when_saved_again(tmp_path):
    visctx.Model.load(STORED / "model").save(tmp_path / "model")

    model = visctx.Model.load(tmp_path / "model")

    assert (model.fill, model.settings["scaling"]) == ("reflection", "value")
    expected = json.loads((STORED / "expected.json").read_text())
    assert np.allclose(visctx.evaluate(model, STORED / "dataset").scores, expected, atol=1e-3)
    on_grey = visctx.evaluate(replace(model, fill="grey"), STORED / "dataset")
    assert not np.allclose(on_grey.scores, expected, atol=1e-3)


def test_a_model_of_version_1_loads_as_an_estimator():
    classifier = visctx.ContextClassifier.load(STORED / "model")

    assert (classifier.features, classifier.patches) == (None, 1000)  # the file records neither
    assert classifier.predict([STORED / "images/s0.png"])[0] in classifier.classes_


def test_files_of_format_version_2_open_whole():
    """They are of the dataset of version 1, whose format has not changed."""
    stored, dataset = STORED.with_name("version2"), visctx.Dataset.open(STORED / "dataset")
    expected = json.loads((stored / "expected.json").read_text())
    model = visctx.Model.load(stored / "model")

    result = visctx.evaluate(model, dataset)

    np.testing.assert_allclose(result.probabilities, expected["probabilities"], atol=1e-3)
    assert model.training.thumbnails and model.fill == "grey"
    assert model.predict(np.zeros((99, 99), np.uint8), crops=True).unfamiliar.all()
    found = visctx.extract(dataset, dictionary=stored / "dictionary").values
    np.testing.assert_allclose(found, expected["features"], rtol=0.01, atol=1e-3)


def rewritten(source, target, change=None, member=None):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "visctx.json" and change:
                content = content.replace(*change)
            new.writestr(name, member if member and name == "vectors.npy" else content)
    return target


def test_newer_versions_are_refused_and_no_code_is_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([print], object))
    faults = {
        "Upgrade visctx": {"change": (b'"format_version": 1', b'"format_version": 99')},
        "is a plug-in": {"change": (b'"kind": "hmax"', b'"kind": "os:system"')},
        "damaged": {"member": (tmp_path / "objects.npy").read_bytes()},
    }
    for cause, fault in faults.items():
        with pytest.raises(InputError, match=cause):
            visctx.Model.load(rewritten(STORED / "model", tmp_path / "model", **fault))
    (tmp_path / "dataset.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="Upgrade visctx"):
        visctx.Dataset.open(tmp_path)
