"""scikit-learn's own estimator checks, and its conventions that they do not reach."""

import re
import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks

import visctx
from tests.images import SHAPES, picture

IMAGES = [picture(shape, k) for k in range(8) for shape in SHAPES]


def as_images(X):
    """The checks feed tables. Each row becomes a picture with a band of grey for each value."""
    levels = 127.5 + 127.5 * np.tanh(np.asarray(X, float) / 4)
    columns = np.arange(64) * levels.shape[1] // 64
    return [np.tile(row[columns], (64, 1)).astype(np.uint8) for row in levels]


class OnTables:
    def fit(self, X, y=None):
        return super().fit(as_images(X), y)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False
        return tags


class TableGist(OnTables, visctx.Gist):
    def transform(self, X):
        return super().transform(as_images(X))


class TableHmax(OnTables, visctx.Hmax):
    def transform(self, X):
        return super().transform(as_images(X) if np.ndim(X) == 2 else X)


class TableClassifier(OnTables, visctx.ContextClassifier):
    def predict_proba(self, X):
        return super().predict_proba(as_images(X))


# These are about validating a table: its columns, sparsity, NaN, complex numbers and dtype.
ABOUT_TABLES = re.compile(
    "n_features_in|sparse|nan_inf|complex|empty_data|preserve_dtypes|1d|array_api"
    "|classifiers_train|transformer_general|transformer_data_not_an_array"
)
SMALL_HMAX = {"patch_sizes": (4,), "patches_per_size": 3, "filter_sizes": (7, 9)}


@pytest.mark.parametrize(
    "estimator",
    [
        TableGist(jobs=1),
        TableHmax(**SMALL_HMAX, jobs=1),
        TableClassifier("paper", features="colour64", jobs=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_checks_that_fit_and_predict(estimator):
    ran = set()
    for instance, check in estimator_checks.estimator_checks_generator(estimator):
        name = getattr(check, "func", check).__name__
        if not ABOUT_TABLES.search(name):
            check(instance)
            ran.add(name)

    assert {"check_fit_idempotent", "check_methods_subset_invariance"} <= ran


@pytest.mark.parametrize("kind", ["Hmax", "Gist", "Spin", "Hog", "Colour", "ContextClassifier"])
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
    ],
)
def test_checks_that_need_no_data(kind, check):
    getattr(estimator_checks, check)(kind, getattr(visctx, kind)())


def test_fit_transform_takes_a_generator():
    hmax = visctx.Hmax(**SMALL_HMAX)

    values = hmax.fit_transform(image for image in IMAGES)

    np.testing.assert_array_equal(values, hmax.fit(IMAGES).transform(IMAGES))


def test_a_clone_of_a_loaded_classifier_trains_the_same_model(tmp_path):
    labels, features = list(SHAPES) * 8, ["hmax128", (visctx.Hog(cells=4), 64)]
    original = visctx.ContextClassifier("paper", features=features, patches=8).fit(IMAGES, labels)
    original.save(tmp_path / "model")

    again = clone(visctx.ContextClassifier.load(tmp_path / "model")).fit(IMAGES, labels)

    np.testing.assert_array_equal(again.predict_proba(IMAGES), original.predict_proba(IMAGES))


def test_many_small_classes_bring_no_warning_about_regression():
    images = IMAGES + [picture("bar", k) for k in range(8, 24)]

    with warnings.catch_warnings(action="error"):
        classifier = visctx.ContextClassifier("paper", features="colour64")
        classifier.fit(images, np.arange(40) // 2)

    assert len(classifier.classes_) == 20
