"""Train on 100,000 rows, and compare that route with the exact SVM on 20,000.

    python benchmarks/large_training.py compare|large

The rows are Gist features of frames of the rendered database, each cut at several shifts. Test rows
show other items. `large` widens them to the 1,544 values of hmax256+gist512 with random mixtures
of themselves, so that it needs as much memory as the paper's model.
"""

import resource
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np

import visctx
from visctx.classify.classifier import EXACT_ROWS, fit_classifier
from visctx.classify.metrics import mean_class_accuracy
from visctx.classify.scaling import standardise
from visctx.pipeline.feature import parse_features

LARGE = sys.argv[1] == "large"
with tempfile.TemporaryDirectory() as scratch:
    dataset = visctx.render_dataset(scratch)
shifts = (0, -12, -6, 6, 12) if LARGE else (0,)
gist = parse_features("gist256")
values = np.concatenate(
    [visctx.Engine().extract(replace(dataset.subjects, shift=s), gist)[0] for s in shifts]
)
if LARGE:
    values = np.hstack(
        [values, values @ np.random.default_rng(0).standard_normal((544, 1000), "f4")]
    )
labels = np.tile(np.unique(dataset.column("label"), return_inverse=True)[1], len(shifts))
items = np.tile(dataset.column("item"), len(shifts))
tested = np.array([item[-2:] in ("09", "10") for item in items])
train = np.random.default_rng(0).permutation(np.flatnonzero(~tested))[
    : 100_000 if LARGE else EXACT_ROWS
]
test_values, test_labels, values = values[tested], labels[tested], values[train]

for limit in (EXACT_ROWS,) if LARGE else (EXACT_ROWS, 0):
    start = time.perf_counter()
    classifier = fit_classifier(
        [values], standardise(values), labels[train], items[train], exact_rows=limit
    )
    seconds = time.perf_counter() - start
    accuracy = mean_class_accuracy(test_labels, classifier.scores([test_values]).argmax(axis=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )
    print(
        f"{len(train):,} rows, {classifier.route}: {accuracy:.2f}%, {seconds:.0f} s, "
        f"peak so far {peak:.1f} GB"
    )
