"""The ground truth's statistics, and the features that compare detections with them."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from visctx.bounds import Boxes, simulate
from visctx.bounds.rescoring import priors
from visctx.bounds.rescoring.fitting import INNER_FOLDS
from visctx.bounds.rescoring.priors import PRIOR_FEATURES, Counts, estimate_priors
from visctx.bounds.rescoring.scenes import Scenes
from visctx.bounds.rescoring.training_set import EVERYTHING, TrainingSet
from visctx.formats.joining.join import join
from visctx.metrics.matching import Matcher

PERSON, TIE, SHEEP, GRASS = LABELS = np.arange(4)
BODY, COLLAR = [0, 0, 100, 200], [40, 40, 60, 100]


@pytest.fixture(scope="module")
def learned():
    """Ties lie within people, and sheep stand on grass."""
    rng, labels = np.random.default_rng(0), np.tile(LABELS, 100)
    xyxy = np.tile([BODY, COLLAR, [0, 0, 90, 90], [0, 100, 300, 200]], (100, 1))
    xyxy = xyxy + rng.uniform(0, 4, xyxy.shape)
    truth = Boxes.from_arrays(np.arange(400) // 2, labels, xyxy)
    return estimate_priors([Counts.of(truth, np.ones(200, bool), LABELS)], LABELS)


def features_of_first(learned, *detections):
    label, xyxy = map(np.array, zip(*detections, strict=True))
    image, logits = np.zeros(len(label), int), np.full(len(label), 3.0)
    scenes = Scenes.of(xyxy.astype(float), image=image, label=label, logits=logits, relative=False)
    return dict(zip(PRIOR_FEATURES, learned.features(scenes)[0].tolist(), strict=True))


def test_a_class_is_expected_beside_those_that_it_comes_with(learned):
    worn = features_of_first(learned, (TIE, COLLAR), (PERSON, BODY))
    in_a_field = features_of_first(learned, (TIE, COLLAR), (SHEEP, BODY))

    assert worn["pmi_max"] == pytest.approx(0.953 * np.log(101 / (101**2 / 200 + 1)), abs=0.01)
    assert worn["share_max"] == pytest.approx(0.953 * 100 / 101, abs=0.01)
    assert in_a_field["pmi_min"] < -3 and in_a_field["share_max"] == 0
    for name in ("pmi_sum", "pmi_mean", "expected_presence"):
        assert worn[name] > 0 > in_a_field[name]


def test_an_unusual_size_or_place_shows(learned):
    worn = features_of_first(learned, (TIE, COLLAR), (PERSON, BODY))
    huge = features_of_first(learned, (TIE, [300, 0, 400, 300]), (PERSON, BODY))

    assert worn["size_misfit"] < 1 and huge["size_surprise"] == huge["size_misfit"] > 5
    assert worn["placement_max"] > 1 and huge["placement_min"] < -1
    assert worn["placement_mean"] > 0 > huge["placement_mean"]


def test_of_two_classes_on_one_object_the_usual_one_leads(learned):
    tie = features_of_first(learned, (TIE, COLLAR), (SHEEP, COLLAR), (PERSON, BODY))
    sheep = features_of_first(learned, (SHEEP, COLLAR), (TIE, COLLAR), (PERSON, BODY))

    for name in ("pmi_over_rival", "presence_over_rival"):
        assert tie[name] == -sheep[name] > 0.5


def test_the_regression_is_a_ridge_without_the_class_itself_and_counts_add_up():
    truth, context = simulate(200, 5, planted=1)[0], np.array([0, 1, 3])
    halves = [Counts.of(truth, np.arange(200) % 2 == k, context) for k in range(2)]
    found = estimate_priors(halves, context).pairs[..., priors._PAIR.regression]

    has = np.zeros((200, 5))
    has[truth.image, truth.label] = 1
    presence = has / np.sqrt(has.sum(axis=1, keepdims=True) + 1)
    for label, own in enumerate(presence.T):
        others = presence[:, context] * (context != label)
        expected = Ridge(priors._RIDGE).fit(others, own).coef_ / (own.mean() + 1e-3)
        np.testing.assert_allclose(found[label], expected, atol=1e-5)


def test_a_network_knows_nothing_of_the_ground_truth_of_its_held_out_fold():
    truth, found = simulate(60, planted=1)

    def logits(truth, folds=None):
        with pytest.MonkeyPatch.context() as patch:
            if folds is not None:
                patch.setattr(
                    "visctx.bounds.rescoring.training_set.grouped_folds", lambda *_: folds
                )
            matcher = Matcher(join(truth, found))
            data = TrainingSet(matcher, iou=None, n_folds=INNER_FOLDS, min_folds=2, seed=0)
        key = EVERYTHING, (0,)
        return data.predict(data.train([key], 1)[key], key, 0)[1], data.fold

    before, folds = logits(truth)
    moved = [
        replace(truth, xyxy=truth.xyxy * (1 + (folds[truth.image] == k))[:, None]) for k in (0, 1)
    ]

    np.testing.assert_array_equal(logits(moved[0], folds)[0], before)
    assert not np.allclose(logits(moved[1], folds)[0], before)
