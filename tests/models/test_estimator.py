"""The classifier from Python, and with plug-in extractors."""

from importlib.metadata import EntryPoint

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import visctx
from tests.images import SHAPES, picture
from visctx import ContextClassifier, InputError
from visctx.extraction import registry

IMAGES = [picture(shape, k) for k in range(8) for shape in SHAPES]
LABELS = list(SHAPES) * 8
NEW = [picture(shape, 99, 90, 100) for shape in SHAPES]


class Residual(TransformerMixin, BaseEstimator):
    """A plug-in that learns an array."""

    def __init__(self, step=8):
        self.step = step

    def fit(self, X, y=None):
        self.mean_ = np.mean(X, axis=0)
        return self

    def transform(self, X):
        return (np.array(X) - self.mean_)[:, :: self.step, :: self.step, 0].reshape(len(X), -1)


class Secretive(Residual):
    def fit(self, X, y=None):
        self._offset = 1
        return super().fit(X)

    def transform(self, X):
        return super().transform(X) + self._offset


@pytest.fixture
def plug_ins(monkeypatch):
    points = {
        n.lower(): EntryPoint(n.lower(), f"{__name__}:{n}", "") for n in ("Residual", "Secretive")
    }
    monkeypatch.setattr(registry, "entry_points", lambda group: points.values())
    registry.plug_ins.cache_clear()
    yield points
    registry.plug_ins.cache_clear()


def test_the_estimators_work_in_pipelines_and_searches():
    pipeline = make_pipeline(visctx.Hmax(patches_per_size=5), StandardScaler(), SVC())
    searches = [
        GridSearchCV(pipeline, {"hmax__patch_sizes": [(4,), (4, 8)]}, cv=2, error_score="raise"),
        GridSearchCV(
            ContextClassifier("paper"), {"features": ["gist64", "hog64"]}, cv=2, error_score="raise"
        ),
    ]
    for search in searches:
        assert search.fit(IMAGES, LABELS).best_score_ > 0.8
    assert searches[1].predict(NEW).tolist() == list(SHAPES)


def test_labels_keep_their_type_through_a_file(tmp_path):
    classifier = ContextClassifier(patches=8).fit(
        IMAGES, [10, 2, 33] * 8, groups=np.arange(24) // 3
    )
    classifier.save(tmp_path / "model")

    loaded = ContextClassifier.load(tmp_path / "model")

    assert loaded.predict(NEW).tolist() == [10, 2, 33]
    np.testing.assert_array_equal(loaded.predict_proba(NEW), classifier.predict_proba(NEW))


def test_a_model_of_grey_images_is_not_upset_by_colour():
    classifier = ContextClassifier("paper", features="gist64")

    classifier.fit([image[..., 1] for image in IMAGES], LABELS)

    assert classifier.predict(NEW).tolist() == list(SHAPES)


def test_pairs_of_image_and_box_give_the_command_lines_model(job):
    dataset = visctx.Dataset.open(job.dataset)
    samples = [
        (p.load(), box)
        for p, box in zip(dataset.samples.images, dataset.samples.boxes.xyxy, strict=True)
    ]
    rows = dataset.rows("train")

    classifier = ContextClassifier("paper", patches=16)
    classifier.fit([samples[k] for k in rows], dataset.column("label")[rows])

    stored = ContextClassifier.load(job.model)
    assert classifier.model_.framing == "box"
    np.testing.assert_array_equal(
        classifier.model_.features[0].extractor.patches_[3],
        stored.model_.features[0].extractor.patches_[3],
    )
    np.testing.assert_array_equal(classifier.predict(samples), stored.predict(samples))


def test_bad_samples_are_named():
    with pytest.raises(NotFittedError):
        ContextClassifier().predict(NEW)
    with pytest.raises(InputError, match="there are 24 samples"):
        ContextClassifier().fit(IMAGES, LABELS[1:])
    with pytest.raises(InputError, match="Sample 0 has the box"):
        ContextClassifier().fit([(image, (50, 50, 20, 20)) for image in IMAGES], LABELS)
    with pytest.raises(InputError, match="lies outside the image"):
        ContextClassifier(features="gist64").fit(
            [(image, (200, 5, 220, 20)) for image in IMAGES], LABELS
        )


def test_any_transformer_works_in_memory(tmp_path, plug_ins):
    thumbnails = FunctionTransformer(lambda X: np.array(X)[:, ::4, ::4, 0].reshape(len(X), -1))
    for transformer in (thumbnails, Secretive()):
        classifier = ContextClassifier(features=[(transformer, 64), "gist64"], cache=True).fit(
            IMAGES, LABELS
        )

        assert classifier.predict(NEW).tolist() == list(SHAPES)
        with pytest.raises(InputError, match="in memory only"):
            classifier.save(tmp_path / "model")


def test_a_registered_plug_in_is_stored_by_name(job, cli, tmp_path, plug_ins):
    cli("train", job.dataset, tmp_path / "model", "--features", "residual256")

    assert (
        cli("evaluate", tmp_path / "model", job.dataset, "--json").json["mean_class_accuracy"]
        == 100
    )
    plug_ins.clear()
    registry.plug_ins.cache_clear()
    assert "Install the package" in cli("evaluate", tmp_path / "model", job.dataset).err
