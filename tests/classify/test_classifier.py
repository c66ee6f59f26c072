import numpy as np
import pytest
from sklearn.svm import SVC

from visctx.classify import scaling
from visctx.classify.classifier import Block, class_probabilities, fit_classifiers
from visctx.classify.kernel import HOST, gaussian, pairwise_distances
from visctx.classify.search import Folds, search_rows
from visctx.classify.svm import fit_svm
from visctx.classify.weighting import weigh_blocks
from visctx.metrics.accuracy import calibration_error, mean_class_accuracy
from visctx.metrics.intervals import interval, resampled_means


def blobs(rows, classes=4, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    return (2 * np.eye(8)[labels] + spread * rng.normal(size=(rows, 8))).astype(np.float32), labels


def trained(values, labels, groups=None, **options):
    groups = np.arange(len(labels)) if groups is None else groups
    block = Block.of({"x": values}, {"x": scaling.value_scaling(values)})
    return fit_classifiers([(block,)], labels, groups, **options)[0]


def probabilities_of(classifier, values):
    return class_probabilities([classifier], {"x": values})[0]


def test_a_classifier_gives_the_same_probabilities_on_the_pool_of_its_rows():
    (values, labels), new = blobs(200), blobs(50, seed=1)[0]
    values[100:, :3] *= 3  # so the two blocks' scalings differ from the pool's by other factors
    rows = np.arange(60, 130)

    def blocks(own):
        parts = {"a": own[:, :3], "b": own[:, 3:]}
        return tuple(Block.of(parts, {k: scaling.block_scaling(parts[k])}) for k in parts)

    (classifier,) = fit_classifiers([blocks(values[rows])], labels[rows], rows)
    on_pool = classifier.on_pool(blocks(values), rows)

    found = class_probabilities([classifier, on_pool], {"a": new[:, :3], "b": new[:, 3:]})
    np.testing.assert_allclose(*found, atol=1e-5)


def test_classifiers_fitted_together_share_distances_and_equal_those_fitted_alone(monkeypatch):
    (values, labels), new = blobs(200), blobs(50, seed=1)[0]
    training, new = ({"a": own[:, :3], "b": own[:, 3:]} for own in (values, new))
    scalings = {name: scaling.value_scaling(own) for name, own in training.items()}
    a, b = (Block.of(training, {name: scalings[name]}) for name in "ab")
    groups, computed = np.arange(200), []

    def counted(vectors, *settings):
        computed.append(vectors.shape[1])
        return pairwise_distances(vectors, *settings)

    monkeypatch.setattr("visctx.classify.classifier.pairwise_distances", counted)
    together = fit_classifiers([(a,), (b,), (a, b)], labels, groups, jobs=2)

    assert sorted(computed) == [3, 5]
    blocks = a, b, Block.of(training, scalings)  # the last is a and b concatenated
    for block, shared in zip(blocks, class_probabilities(together, new), strict=True):
        alone = fit_classifiers([(block,)], labels, groups)[0].with_support_only()
        np.testing.assert_allclose(shared, class_probabilities([alone], new)[0], atol=2e-3)


@pytest.mark.parametrize("classes", [2, 5])
def test_margins_are_libsvms_decision_values(classes):
    values, labels = blobs(200, classes)
    kernel = gaussian(pairwise_distances(values, 1), 0.1, np.float64)
    svc = SVC(C=4, gamma=0.1, decision_function_shape="ovo").fit(values, labels)

    svm, support = fit_svm(kernel, labels, 4)

    margins = svm.margins(kernel[:, support])[:, *np.triu_indices(classes, 1)]
    expected = svc.decision_function(values).reshape(200, -1) * (-1 if classes == 2 else 1)
    np.testing.assert_allclose(margins, expected, atol=5e-3)


def test_probabilities_are_calibrated_on_new_rows():
    classifier, (values, labels) = trained(*blobs(800)), blobs(4000, seed=1)

    probabilities = probabilities_of(classifier, values)

    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert 75 < mean_class_accuracy(labels, probabilities.argmax(axis=1)) < 85
    assert calibration_error(probabilities, labels) < 4
    assert (
        calibration_error(probabilities**4 / (probabilities**4).sum(1, keepdims=True), labels) > 10
    )


def test_near_copies_in_one_group_do_not_inflate_the_validation():
    noise = np.random.default_rng(0).normal(size=(60, 20)).astype(np.float32)
    values, labels = np.repeat(noise, 5, axis=0), np.repeat(np.arange(60) % 2, 5)

    assert trained(values, labels).hyperparameters.accuracy > 95
    assert trained(values, labels, np.repeat(np.arange(60), 5)).hyperparameters.accuracy < 70


def test_constant_features_and_rounding_noise_are_not_magnified():
    rng = np.random.default_rng(0)
    block = np.stack([rng.normal(size=50), np.zeros(50), 1e-7 * rng.random(50)], axis=1)

    scaled = scaling.value_scaling(block)([block])

    assert scaled[:, 0].std() == pytest.approx(1) and np.abs(scaled[:, 1:]).max() < 1e-3
    assert scaling.value_scaling(block)([np.array([[0, 50, 0]])])[0, 1] == 0
    flat = trained(np.ones((20, 3), np.float32), np.arange(20) % 2)
    np.testing.assert_allclose(probabilities_of(flat, np.ones((1, 3))), [[0.5, 0.5]], atol=0.01)


def test_one_example_in_a_class_and_one_group_still_train(caplog):
    values, labels = blobs(41, classes=2, spread=0.1)
    values[0], labels[0] = 2 * np.eye(8)[2], 2

    for groups in (None, np.zeros(41)):
        classifier = trained(values, labels, groups)
        assert (probabilities_of(classifier, values).argmax(axis=1) == labels).all()
    assert classifier.hyperparameters.accuracy is None and "not calibrated" in caplog.text


def test_the_route_for_large_sets_is_close_to_the_exact_one(monkeypatch):
    monkeypatch.setattr("visctx.classify.nystrom.LANDMARKS", 300)
    training, (values, labels) = blobs(1500), blobs(4000, seed=1)

    exact, large = trained(*training), trained(*training, exact_rows=1000)

    scores = [
        mean_class_accuracy(labels, probabilities_of(c, values).argmax(axis=1))
        for c in (exact, large)
    ]
    assert (large.route, len(large.support)) == ("kernel ridge regression", 300)
    assert scores[1] > scores[0] - 1
    assert calibration_error(probabilities_of(large, values), labels) < 6


def test_the_search_sample_keeps_rare_classes():
    labels = np.repeat([0, 1, 2], [1000, 500, 3])

    assert np.bincount(labels[search_rows(labels, 0, 103)]).tolist() == [50, 50, 3]


@pytest.mark.parametrize("keep_all", [False, True])
def test_weights_go_to_the_blocks_that_tell_the_classes_apart(keep_all):
    rng, labels = np.random.default_rng(0), np.arange(240) % 4
    noise, odd, high = rng.normal(size=(3, 240, 500)).astype(np.float32)
    blocks = [noise, odd + 0.15 * (labels % 2)[:, None], high + 0.15 * (labels // 2)[:, None]]
    folds = Folds.over_groups(labels, np.arange(240), 0)

    weights, _ = weigh_blocks(
        blocks, labels, folds, scalings=["block", "value"], keep_all=keep_all, jobs=1, backend=HOST
    )

    assert weights.sum() == pytest.approx(1) and min(weights[1:]) > weights[0]
    assert (weights[0] > 0) == keep_all


@pytest.mark.parametrize(("tolerance", "is_kept"), [(0.01, True), (0.5, False)])
def test_a_costly_block_stays_only_if_it_adds_enough(tolerance, is_kept, monkeypatch):
    monkeypatch.setattr("visctx.classify.weighting._TOLERANCE", tolerance)
    rng, labels = np.random.default_rng(0), np.arange(600) % 4
    odd, high = rng.normal(size=(2, 600, 500)).astype(np.float32)
    blocks = [odd + 0.08 * (labels % 2)[:, None], high + 0.1 * (labels // 2)[:, None]]
    folds = Folds.over_groups(labels, np.arange(600), 0)
    options = {"scalings": ["block"], "keep_all": False, "jobs": 1, "backend": HOST}

    free, costly = (weigh_blocks(blocks, labels, folds, costly=k, **options)[0] for k in ([], [0]))

    assert free[0] > 0 and (costly[0] > 0) == is_kept


def test_intervals_over_groups_cover_the_truth():
    rng, covered = np.random.default_rng(0), []
    groups = np.repeat(np.arange(40), 10)
    for seed in range(150):
        hits = rng.random(400) < rng.beta(2, 1, 40)[groups]
        low, high = interval(resampled_means(100.0 * hits, groups % 4, groups, seed))
        covered.append(low <= 200 / 3 <= high)

    assert 0.9 <= np.mean(covered) < 1
