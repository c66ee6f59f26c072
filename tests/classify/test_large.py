"""Training on many rows: the same solution in less memory, whatever the machine has."""

import tracemalloc

import numpy as np
import pytest

from tests.classify.test_classifier import blobs, probabilities_of, trained
from visctx import InputError
from visctx.backend import memory
from visctx.classify import classifier, decomposition, limits, scaling
from visctx.classify.classifier import Block, class_probabilities, fit_classifiers
from visctx.classify.kernel import HOST, gaussian, pairwise_distances
from visctx.classify.search import Hyperparameters
from visctx.classify.svm import fit_svm

CHOSEN = Hyperparameters(cost=4, gamma=0.1, inverse_temperature=2, accuracy=None)


def allow(monkeypatch, size):
    monkeypatch.setattr(memory, "tightest_limit", lambda: memory.Limit("a limit", size, 0))


@pytest.mark.parametrize(
    ("counts", "spread", "on_vectors"),
    [
        ([3, 30, 1, 20, 100, 9, 40], 1.0, False),  # sets of one and of several classes
        ([700, 500], 0.7, False),  # chunking
        ([10, 20, 900, 15], 0.6, False),  # chunking, with several classes
        ([400, 300], 30.0, True),  # nearly every row is a support vector
    ],
)
def test_the_svm_in_parts_is_the_svm_of_all_rows(counts, spread, on_vectors, monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    values = (2 * np.eye(8)[labels] + spread * rng.normal(size=(len(labels), 8))).astype("f4")
    kernel = gaussian(pairwise_distances(values, 1), CHOSEN.gamma, np.float64)
    whole, whole_support = fit_svm(kernel, labels, CHOSEN.cost)
    sides, slow, fit_slowly = [], [], decomposition.fit_svm_on_vectors
    monkeypatch.setattr(decomposition, "SET_ROWS", 60)
    monkeypatch.setattr(decomposition, "KERNEL_ROWS", 300)
    monkeypatch.setattr(
        decomposition, "fit_svm", lambda k, *a, **n: sides.append(len(k)) or fit_svm(k, *a, **n)
    )
    monkeypatch.setattr(
        decomposition, "fit_svm_on_vectors", lambda *a, **n: slow.append(1) or fit_slowly(*a, **n)
    )

    svm, support = decomposition.fit_svm_in_parts(values, labels, CHOSEN, jobs=2, backend=HOST)

    assert max(sides) <= 300 and bool(slow) == on_vectors
    expected = whole.margins(kernel[:, whole_support])
    np.testing.assert_allclose(svm.margins(kernel[:, support]), expected, atol=0.01)


@pytest.mark.parametrize(("rows", "classes"), [(limits.EXACT_ROWS, 2), (6400, 8)])
def test_the_exact_svm_on_many_rows_needs_no_matrix_of_all_pairs(rows, classes):
    trained(*blobs(20), known=[CHOSEN])  # imports what it needs
    values, labels = blobs(rows, classes, spread=0.3)

    tracemalloc.start()
    fitted = trained(values, labels, known=[CHOSEN], jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < len(labels) ** 2  # bytes; the matrices of all pairs would take twelve times this
    assert fitted.route == "exact SVM"
    assert (probabilities_of(fitted, values).argmax(axis=1) == labels).mean() > 0.99


def test_the_route_for_large_sets_holds_two_matrices_of_landmarks(monkeypatch):
    monkeypatch.setattr("visctx.classify.nystrom.LANDMARKS", 1200)
    monkeypatch.setattr("visctx.classify.scaling._ROWS_AT_ONCE", 600)
    values, labels = blobs(1600)
    trained(values[:50], labels[:50], known=[CHOSEN], exact_rows=10)  # imports what it needs

    tracemalloc.start()
    trained(values, labels, known=[CHOSEN], exact_rows=10, jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 2.5 * 8 * 1200**2


@pytest.mark.parametrize("whole_rows", [1000, 100])
def test_the_result_does_not_depend_on_the_free_memory(whole_rows, monkeypatch):
    values, labels = blobs(300)
    training = {"a": values[:, :3], "b": values[:, 3:]}
    a, b = (Block.of(training, {k: scaling.value_scaling(own)}) for k, own in training.items())
    monkeypatch.setattr(classifier, "WHOLE_ROWS", whole_rows)
    monkeypatch.setattr(decomposition, "SET_ROWS", 80)
    monkeypatch.setattr(memory, "_SMALL", 0)

    def results(size):
        monkeypatch.setattr(memory, "allowance", lambda: size)
        fitted = fit_classifiers([(a,), (a, b), (b,)], labels, np.arange(300), jobs=4)
        return class_probabilities(fitted, training, jobs=4)

    np.testing.assert_array_equal(results(1), results(2**40))


def test_training_beyond_the_limit_is_refused_before_the_search(monkeypatch):
    values, labels = blobs(20_000, classes=2)
    monkeypatch.setattr(classifier, "grid_search", lambda *_: pytest.fail("the search started"))
    allow(monkeypatch, 10**9)
    message = r"20,000 rows of 8 values .* needs about 1\.4 GB .* a limit of 1\.0 GB .* fewer rows"

    with pytest.raises(InputError, match=message):
        trained(values, labels)
    with pytest.raises(InputError, match=message):
        limits.check_training_memory(labels, width=8)
    limits.check_training_memory(np.arange(20_000) % 20, width=8)  # small classes need less
    with pytest.raises(InputError):
        limits.check_training_memory(np.arange(20_000) % 20, width=8000)


def test_scoring_beyond_the_limit_is_refused(monkeypatch):
    fitted = trained(*blobs(100), known=[CHOSEN])
    allow(monkeypatch, 10**8)

    with pytest.raises(InputError, match="Scoring 10,000,000 rows needs about 32"):
        probabilities_of(fitted, np.broadcast_to(np.float32(0), (10**7, 8)))
