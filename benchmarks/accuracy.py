"""Accuracy on public image sets. See datasets/README.md for the layout of DATA.

python benchmarks/accuracy.py DATA WORK presets    both presets, cross-validated on training rows
python benchmarks/accuracy.py DATA WORK test       the test rows, with paired intervals
python benchmarks/accuracy.py DATA WORK scenes     Gist alone on scenes8
python benchmarks/accuracy.py DATA WORK attention  objects that fixations reach
python benchmarks/accuracy.py DATA WORK unfamiliar what is marked as unlike the training images
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from public_sets import import_set
from skimage import data as pictures

import visctx
from visctx.metrics.accuracy import mean_class_accuracy
from visctx.metrics.folds import grouped_folds
from visctx.metrics.intervals import interval, resampled_means
from visctx.models.familiarity import STATISTICS
from visctx.models.training import fit_model

DATA, WORK = Path(sys.argv[1]), Path(sys.argv[2])
SEEDS = (0, 1, 2)
dataset = partial(import_set, DATA, WORK)


def paired(hits: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> str:
    low, high = interval(resampled_means(100.0 * hits[1] - 100.0 * hits[0], labels, groups, 0))
    return f"tuned minus paper: {low:+.1f} to {high:+.1f}"


def presets() -> None:
    """Each preset's whole procedure runs inside three outer folds of the training rows."""
    for name in ("vhr10", "scenes8", "caltech101"):
        data = dataset(name)
        rows = data.rows("train")
        samples = data.samples.take(rows)
        labels, groups = data.column("label")[rows], data.column("group")[rows]

        class OneDictionary(visctx.Engine):
            """The folds share the patches of all training rows, so HMAX is extracted once."""

            def fit(self, features, training, labels=None, whole=samples):
                return super().fit(features, whole)

        truth, fold = np.unique(labels, return_inverse=True)[1], grouped_folds(labels, groups, 3, 1)
        predicted = np.empty((2, len(rows)), int)
        for k, preset in enumerate(("paper", "tuned")):
            for part in range(3):
                inner, held = np.flatnonzero(fold != part), np.flatnonzero(fold == part)
                engine = OneDictionary()
                settings = {"preset": preset, "features": None, "patches": 1000, "seed": 0}
                model = fit_model(samples.take(inner), labels[inner], **settings, engine=engine)
                predicted[k, held] = model.probabilities(samples.take(held), engine).argmax(axis=1)
        paper, tuned = (mean_class_accuracy(truth, row) for row in predicted)
        print(
            f"{name}: paper {paper:.1f}, tuned {tuned:.1f};",
            paired(predicted == truth, truth, groups),
        )


def score(data: visctx.Dataset, label: str, **settings: object) -> np.ndarray:
    model = visctx.train(data, **settings)
    result = visctx.evaluate(model, data)
    summary, sample = result.to_dict(), result.samples.take(np.arange(100))
    model.probabilities(sample.take(np.arange(2)), visctx.Engine(cache=None))
    start = time.process_time()
    model.probabilities(sample, visctx.Engine(cache=None, jobs=1))
    print(
        f"{data.folder.name}, {label}: {summary['mean_class_accuracy']:.1f} "
        f"({summary['low']:.1f} to {summary['high']:.1f}), calibration error "
        f"{summary['calibration_error']:.1f}, {10 * (time.process_time() - start):.1f} ms of CPU "
        f"per object, {model.settings.get('weights', '')}",
        flush=True,
    )
    return result.predicted == result.true_class


def test() -> None:
    sets = [*(dataset("vhr10", seed) for seed in SEEDS), dataset("scenes8"), dataset("caltech101")]
    for data in sets:
        for single in ("hmax256", "gist512", "salgist512"):
            score(data, single, preset="paper", features=single)
        hits = np.array([score(data, preset, preset=preset) for preset in ("paper", "tuned")])
        print(paired(hits, *(data.column(c)[data.rows("test")] for c in ("label", "group"))))


def scenes() -> None:
    """Gist alone, on the images at their own size and enlarged."""
    for features in ("gist256", "gist512"):
        for preset in ("paper", "tuned"):
            score(dataset("scenes8"), f"{features} {preset}", preset=preset, features=features)


def attention() -> None:
    """An object is reached if one of the first N places lies in its box."""
    data, counts, rng = dataset("vhr10"), (1, 5, 10, 20), np.random.default_rng(0)
    reached = np.zeros((2, len(counts)))
    for name, rows in data.table.groupby("image"):
        salient = visctx.saliency(visctx.read_image(data.path(name)))
        boxes = data.samples.boxes.xyxy[rows.index, None]
        # Random maps go through the same inhibition, so their places are as spread out.
        for k, maps in enumerate(([salient], rng.random((20, *salient.shape)))):
            for places in (visctx.fixations(one, counts[-1])[:, ::-1] for one in maps):
                inside = ((places >= boxes[..., :2]) & (places <= boxes[..., 2:])).all(axis=2)
                reached[k] += [inside[:, :count].any(axis=1).sum() / len(maps) for count in counts]
    for count, (found, chance) in zip(counts, 100 * reached.T / len(data), strict=True):
        print(f"{count} places: {found:.1f}% of objects, against {chance:.1f}% at random")


def unfamiliar() -> None:
    """Print the share of test rows that is marked, and the odd images that pass unmarked."""
    odd = {
        "black": np.zeros((256, 256, 3), np.uint8),
        "white": np.full((256, 256, 3), 255, np.uint8),
        "noise": np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8),
        "text": pictures.page(),
        "astronaut": pictures.astronaut(),
    }
    for name in ("vhr10", "scenes8", "caltech101", "wildlife", "coco800"):
        data = dataset(name)
        model = visctx.train(data, preset="paper", features="gist128")
        held_out = data.samples.take(data.rows("test"))
        (statistics,) = visctx.Engine().extract(held_out, [STATISTICS])
        marked = visctx.predict(model, list(odd.values()), crops=True).unfamiliar
        passed = [kind for kind, is_marked in zip(odd, marked, strict=True) if not is_marked]
        share = model.familiarity.unfamiliar(statistics).mean()
        print(f"{name}: {100 * share:.1f}% of {len(held_out)} test rows; unmarked: {passed}")


PARTS = presets, test, scenes, attention, unfamiliar
{part.__name__: part for part in PARTS}[sys.argv[3]]()
