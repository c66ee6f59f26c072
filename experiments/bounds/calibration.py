"""How often the permutation tests find a class significant, in simulations with a known answer.

python experiments/bounds/calibration.py [--default-test] [--sets N] [--out FILE.csv]

`--default-test` checks the test that goes on while a class is undecided, with 20 classes.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

from visctx.bounds import Boxes, Finding, context_bound, quantity_bound, simulate
from visctx.formats.tables import write_csv

PERMUTATIONS = 19  # the fewest with which p can reach 0.05


def trials(seed: int) -> Iterator[tuple[str, Finding]]:
    rng = np.random.default_rng([1, seed])
    options = {"permutations": PERMUTATIONS, "seed": seed, "jobs": 1}
    truth, found = simulate(300, 4, seed=seed)
    for row in context_bound(truth, found, **options).classes:
        yield "independent objects: all objects", row.best
        yield "independent objects: other classes", row.other_classes

    quantities = {
        "the score": found.scores,
        "the score plus noise": logit(found.scores) + rng.normal(0, 0.5, len(found)),
        "noise per detection": rng.random(len(found)),
        "a coin per detection": rng.random(len(found)) < 0.3,
        "noise per image": rng.random(300)[found.image],
    }
    for row in context_bound(truth, found, context=quantities, **options).classes:
        yield from ((f"quantity: {name}", finding) for name, finding in row.quantities.items())

    cup = context_bound(*one_cup_per_image(truth, found), **options).classes[1]
    yield "one cup per image: all objects", cup.best
    yield "one cup per image: other classes", cup.other_classes

    video, detections = as_videos(*simulate(60, 2, seed=seed), rng)
    for label, given in (("without groups", "none"), ("by default", None)):
        for row in context_bound(video, detections, groups=given, **options).classes:
            yield f"repeated frames, {label}: other classes", row.other_classes

    # TP labels and values are both alike within a site, and independent of each other.
    site = np.repeat(np.arange(60), 20)
    is_tp = rng.random(1200) < rng.beta(0.5, 0.5, 60)[site]
    scores, values = is_tp + rng.normal(size=1200), rng.normal(size=60)[site]
    blurred = values + rng.normal(0, 0.3, 1200)
    for label, value, group in (
        ("site quantity, without groups", blurred, None),
        ("site quantity, with groups", blurred, site),
        ("constant site quantity, with groups", values, site),
        ("planted quantity", is_tp + rng.normal(0, 1.5, 1200), site),
    ):
        draws = {"permutations": PERMUTATIONS, "seed": seed}
        yield label, quantity_bound(scores, is_tp, is_tp.sum(), value, groups=group, **draws)

    planted = context_bound(*simulate(300, 2, planted=0.5, seed=seed), **options)
    yield "planted relation: other classes", planted.classes[0].other_classes


def default_test_trials(seed: int) -> Iterator[tuple[str, float, bool]]:
    """Yield the case, p-value and significance of each class that has no context."""
    planted = seed % 2  # real context in other classes makes the test stop earlier
    scene = simulate(150, 20, objects=6, strays=8, planted=planted, seed=seed)
    for row in context_bound(*scene, seed=seed, jobs=1).classes:
        if not (planted and row.name in ("cup", "plate")):
            case = "two other classes have context" if planted else "no class has context"
            for search, found in (("all objects", row.best), ("other classes", row.other_classes)):
                yield f"{case}: {search}", found.p_value, found.is_significant


def default_test_table(sets: int) -> pd.DataFrame:
    rows = [(seed, *trial) for seed in range(sets) for trial in default_test_trials(seed)]
    trials = pd.DataFrame(rows, columns=["set", "case", "p", "significant"])
    cases = trials.groupby("case", sort=False)
    by_set = trials.groupby(["case", "set"], sort=False)["significant"].any().groupby("case")
    columns = {
        "percent_p_5": cases["p"].agg(lambda p: 100 * (p <= 0.05).mean()),
        "percent_p_1": cases["p"].agg(lambda p: 100 * (p <= 0.01).mean()),
        "tests": cases.size(),
        "false_discoveries": cases["significant"].sum(),
        "sets_with_one": by_set.sum(),
        "sets": by_set.size(),
    }
    return pd.DataFrame(columns).round(2).reset_index()


def fixed_test_table(sets: int) -> pd.DataFrame:
    rows = [
        (case, 100.0 * (finding.p_value <= 0.05), finding.search_gain, finding.gain_beyond_chance)
        for seed in range(sets)
        for case, finding in trials(seed)
    ]
    columns = ["case", "percent_passing", "search_gain", "gain_beyond_chance"]
    cases = pd.DataFrame(rows, columns=columns).groupby("case", sort=False)
    return cases.mean().round(2).assign(tests=cases.size()).reset_index()


def one_cup_per_image(truth: Boxes, found: Boxes) -> tuple[Boxes, Boxes]:
    """Keep the images that have one cup, so that "another cup" holds only for false positives."""
    single = np.bincount(truth.image[truth.label == 0], minlength=len(truth.image_names)) == 1
    return truth.only_images(single), found.only_images(single)


def as_videos(
    truth: Boxes, found: Boxes, rng: np.random.Generator, frames: int = 5
) -> tuple[Boxes, Boxes]:
    """Repeat each image as the frames of a still video."""
    scenes = len(truth.image_names)
    names = tuple(f"{scene}_{frame}" for scene in range(scenes) for frame in range(frames))

    def repeated(boxes: Boxes) -> Boxes:
        copies = boxes.select(np.repeat(np.arange(len(boxes)), frames))
        image = copies.image * frames + np.tile(np.arange(frames), len(boxes))
        lists = {"image_sources": (), "image_files": (), "image_sizes": np.empty(0)}
        return replace(copies, image=image, image_names=names, **lists)

    found = repeated(found)
    found = replace(found, score=found.scores + rng.normal(0, 0.02, len(found)))
    return repeated(truth), found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="simulated data sets")
    parser.add_argument("--default-test", action="store_true")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    table = (default_test_table if arguments.default_test else fixed_test_table)(arguments.sets)
    name = "calibration-default-test.csv" if arguments.default_test else "calibration.csv"
    write_csv(arguments.out or Path(__file__).with_name(name), table)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
