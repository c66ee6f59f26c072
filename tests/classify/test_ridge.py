import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.class_weight import compute_sample_weight

from tests.classify.test_classifier import blobs, probabilities_of
from visctx.classify.classifier import Block
from visctx.classify.kernel import gaussian, pairwise_distances
from visctx.classify.ridge import held_out_scores, solve_ridge
from visctx.classify.ridge_classifier import fit_ridge_classifier
from visctx.classify.scaling import value_scaling
from visctx.classify.search import Folds, tuning_set
from visctx.metrics.accuracy import calibration_error, mean_class_accuracy


def trained(values, labels, groups, **options):
    block = Block.of({"x": values}, {"x": value_scaling(values)})
    return fit_ridge_classifier(block, labels, groups, **options)


def test_the_solution_is_that_of_scikit_learn_with_balanced_classes():
    values, labels = blobs(120)
    labels[:40] = 0
    kernel = gaussian(pairwise_distances(values, 1), 0.1, np.float64)
    oracle = KernelRidge(alpha=0.3, kernel="precomputed")
    oracle.fit(kernel, np.eye(4)[labels], sample_weight=compute_sample_weight("balanced", labels))

    ridge = solve_ridge(kernel, labels, classes=4, penalty=0.3)

    np.testing.assert_allclose(ridge.scores(kernel), oracle.predict(kernel), atol=1e-8)


def test_copies_in_a_group_do_not_reach_its_held_out_scores():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(200), 3)
    values, labels = rng.normal(size=(200, 20)).astype(np.float32)[groups], groups % 2
    kernel = gaussian(pairwise_distances(values, 1), 0.1)

    def accuracy(folds):
        scores = held_out_scores(kernel, labels, folds, penalty=0.1, jobs=1)
        return mean_class_accuracy(labels[folds.held_out], scores.argmax(axis=1))

    assert accuracy(Folds.over_groups(labels, groups, 0)) < 60
    assert accuracy(Folds.over_groups(labels, np.arange(600), 0)) > 90


def test_it_nears_the_best_possible_accuracy_and_is_calibrated_on_any_number_of_cores():
    (values, labels), (new, expected) = blobs(400), blobs(4000, seed=1)
    best_possible = mean_class_accuracy(expected, new[:, :4].argmax(axis=1))

    one, two = (trained(values, labels, np.arange(400), jobs=jobs) for jobs in (1, 2))

    probabilities = probabilities_of(one, new)
    assert mean_class_accuracy(expected, probabilities.argmax(axis=1)) > best_possible - 3
    assert calibration_error(probabilities, expected) < 5
    np.testing.assert_array_equal(one.solution.coefficients, two.solution.coefficients)


def test_identical_rows_and_a_class_of_one_row_are_solved():
    labels = np.repeat([0, 1, 2], [300, 300, 1])
    values = np.eye(3, dtype=np.float32)[labels]

    classifier = trained(values, labels, np.arange(601))

    assert (probabilities_of(classifier, values).argmax(axis=1) == labels).all()


def test_nothing_is_tuned_if_only_one_class_can_be_held_out(caplog):
    values, labels = blobs(40)
    rows = np.r_[0:4, 4:40:4]  # ten rows of the first class, and one of each other

    classifier = trained(values[rows], labels[rows], rows)

    assert classifier.hyperparameters.accuracy is None and "not calibrated" in caplog.text


def test_four_rows_do_not_lead_to_certainty():
    new, expected = blobs(200, classes=2, seed=99, spread=3)
    sure_and_wrong = []
    for seed in range(20):
        classifier = trained(*blobs(4, classes=2, seed=seed, spread=3), np.arange(4))
        sure_and_wrong.append(probabilities_of(classifier, new)[np.arange(200), expected] < 0.01)

    assert np.mean(sure_and_wrong) < 0.01


def test_tuning_takes_several_rows_from_each_of_some_classes():
    labels = np.concatenate([np.arange(400).repeat(20), np.arange(400, 1000)])

    counts = np.bincount(labels[tuning_set(labels, np.arange(len(labels)), 0).rows])

    assert set(counts) == {0, 10}
