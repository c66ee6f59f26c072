"""Compare the route for large sets with the exact SVM on 20,000 rows, or run it on 100,000.

python benchmarks/large_training.py compare|large

The rows are gist256 of the rendered database, and the test rows show other items. For `large`,
they are repeated with noise, and widened by random mixtures to the 1,544 values of the paper's
model. That measures time and memory, and is not an accuracy to quote.
"""

import sys
import tempfile
import time

import numpy as np
from probe import peak_megabytes

import visctx
from visctx.classify.classifier import EXACT_ROWS, Block, class_probabilities, fit_classifiers
from visctx.classify.scaling import value_scaling
from visctx.metrics.accuracy import mean_class_accuracy

LARGE, rng = sys.argv[1] == "large", np.random.default_rng(0)
with tempfile.TemporaryDirectory() as scratch:
    dataset = visctx.render_dataset(scratch)
    features = visctx.extract(dataset, features="gist256").values
labels, items = np.unique(dataset.column("label"), return_inverse=True)[1], dataset.column("item")
tested = np.array([item[-2:] in ("09", "10") for item in items])
train = np.resize(rng.permutation(np.flatnonzero(~tested)), 100_000 if LARGE else EXACT_ROWS)
if LARGE:
    features = np.hstack([features, features @ rng.standard_normal((544, 1000), "f4")])
values, test = features[train], {"gist": features[tested]}
if LARGE:
    values += 0.1 * features.std(axis=0) * rng.standard_normal(values.shape, "f4")

for limit in (EXACT_ROWS,) if LARGE else (EXACT_ROWS, 0):
    start = time.process_time()
    inputs = [(Block.of({"gist": values}, {"gist": value_scaling(values)}),)]
    (classifier,) = fit_classifiers(inputs, labels[train], items[train], exact_rows=limit)
    seconds = time.process_time() - start
    predicted = class_probabilities([classifier.with_support_only()], test)[0].argmax(axis=1)
    print(
        f"{len(train):,} rows, {classifier.route}: "
        f"{mean_class_accuracy(labels[tested], predicted):.2f}%, {seconds:.0f} s of CPU, "
        f"peak so far {peak_megabytes() / 1000:.1f} GB"
    )
