"""The bound on what context adds to the object's classifier, on planted context."""

import cv2
import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

import visctx
from tests.images import save, write_manifest
from visctx.bounds.cells import bin_ap
from visctx.bounds.thresholds import ThresholdSearch
from visctx.experiments.bridge import bound_of_context
from visctx.experiments.design import Design
from visctx.experiments.plan import Plan
from visctx.experiments.runner import Outcome
from visctx.experiments.scoring import Scores


def bridge(folder, surround_of, side=300):
    """Bound the context of boxes whose shape and size give their class away."""
    rng, rows = np.random.default_rng(0), []
    for k in range(240):
        label = k % 2
        image = np.full((side, side, 3), surround_of(label), np.uint8)
        width, height = (100, 40) if label else (24, 60)
        left, top = side // 2 - width // 2, side // 2 - height // 2
        patch = rng.integers(256, size=(4, 4, 3), dtype=np.uint8)
        patch[1:3, 1:3] = np.clip(rng.normal(110 + 30 * label, 30), 0, 255)
        image[top : top + height, left : left + width] = cv2.resize(patch, (width, height))
        save(folder / f"images/{k}.png", image)
        rows.append((f"{k}.png", "ab"[label], (left, top, left + width, top + height)))
    manifest = write_manifest(folder / "objects.csv", rows)
    dataset = visctx.import_dataset(manifest, folder / "set", test_fraction=0.5, groups="none")
    centre = FunctionTransformer(lambda windows: [window[8, 8] for window in windows])
    settings = visctx.Settings(experiments="bound", features="centre+gist512", permutations=99)
    return visctx.run_study(dataset, settings, extractors={"centre": (centre, 16)}).to_dict()[
        "bound"
    ]


@pytest.mark.parametrize("level", [128, 255])
def test_a_blank_surround_offers_nothing(level, tmp_path):
    bound = bridge(tmp_path, lambda label: level)

    assert bound["object_blanked"] and bound["baseline"] < 85 and bound["offered"] == 0
    assert min(row["q_value"] for row in bound["classes"]) > 0.05


def test_a_surround_that_tells_the_class_offers_much(tmp_path):
    bound = bridge(tmp_path, lambda label: 60 + 140 * label)

    assert bound["offered"] > 10 and max(row["q_value"] for row in bound["classes"]) <= 0.05
    assert bound["bound"] == pytest.approx(100) and bound["outline_gain"] is None


def test_the_edges_of_a_blank_image_are_not_context(tmp_path):
    """Only the larger class's windows reach past the white image, where they are grey."""
    bound = bridge(tmp_path, lambda label: 255, side=160)

    assert bound["outline_gain"] > 10 and abs(bound["gain_beyond_chance"]) < 0.5
    assert min(row["q_value"] for row in bound["classes"]) > 0.05


def test_the_search_finds_the_best_of_its_thresholds():
    rng = np.random.default_rng(0)
    is_tp = rng.random(200) < 0.3
    scores, values = (is_tp + rng.normal(size=(2, 200))).round(1)
    search = ThresholdSearch(scores, is_tp)

    def ap_at(threshold):
        cell = 2 * search.bin_of + (values >= threshold)
        counts = [(is_tp[cell == k].sum(), (~is_tp)[cell == k].sum()) for k in set(cell)]
        counts.sort(key=lambda own: (-own[0] / sum(own), sum(own)))
        return bin_ap(*zip(*counts, strict=True), is_tp.sum())

    best = max(map(ap_at, values[is_tp]))

    assert search.gain(values) == pytest.approx(best - ap_at(-np.inf))
    assert search.best_cells(values).ratio_ap == pytest.approx(best)


def planted_bound(design, context_of, seed=0):
    """Bound a context that has one value per map, beside a middling object classifier."""
    settings = visctx.Settings(experiments="bound", permutations=99, seed=seed)
    pairs, rng = Plan(design, settings).pairs("bound"), np.random.default_rng(seed)
    rows = design.rows(pairs[0][1])
    is_class = np.eye(len(design.classes))[design.labels[rows]]
    maps = np.unique(design.background_groups[rows], return_inverse=True)[1]
    noise = rng.random((maps.max() + 1, len(design.classes)))[maps]
    alone = 2 * is_class + rng.normal(size=is_class.shape)
    answers = alone, alone, context_of(is_class, noise)
    outcomes = {pair: Outcome([], [own]) for pair, own in zip(pairs, answers, strict=True)}
    return bound_of_context(Scores(design, outcomes), pairs, settings, None)["classes"]


@pytest.fixture(scope="module")
def thirty_maps(tmp_path_factory):
    return Design(visctx.render_dataset(tmp_path_factory.mktemp("maps"), views=1), 0)


def test_maps_that_tell_the_class_reach_100_and_are_significant(thirty_maps):
    classes = planted_bound(thirty_maps, lambda is_class, noise: is_class + noise)

    assert all(row["bound"] == pytest.approx(100) and row["q_value"] <= 0.05 for row in classes)


def test_maps_that_say_nothing_are_significant_by_chance_alone(thirty_maps):
    runs = [planted_bound(thirty_maps, lambda _, noise: noise, seed) for seed in range(8)]
    classes = [row for run in runs for row in run]

    assert all(row["testable"] for row in classes)
    assert np.mean([row["p_value"] <= 0.05 for row in classes]) <= 0.1
    assert abs(np.mean([row["gain_beyond_chance"] for row in classes])) < 1.5


def test_four_maps_are_too_few_even_for_perfect_context(tmp_path):
    design = Design(visctx.render_dataset(tmp_path, classes=2, backgrounds=8, views=1), 0)

    classes = planted_bound(design, lambda is_class, noise: is_class)

    assert not any(row["testable"] for row in classes)
