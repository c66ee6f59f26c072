"""The presets beside a classifier of crops. See datasets/README.md for the layout of DATA.

python benchmarks/presets.py DATA WORK test [SET ...]   accuracy on the test rows
python benchmarks/presets.py DATA WORK folds coco800    deep and crops, in five folds of all rows
python benchmarks/presets.py DATA WORK smaller coco800  those folds and the time, with pooled224
python benchmarks/presets.py DATA WORK time [SET ...]   labelling from files, with no cache

The baseline stretches each box to 224 x 224 pixels and takes DINOv2-small's class token. It gets
the best of many linear classifiers, judged on the rows that it is scored on, which favours it.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from public_sets import import_set
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import normalize

import visctx
from visctx.classify.context_search import fit_with_context
from visctx.extraction.feature import Feature, with_backbone
from visctx.metrics.accuracy import calibration_error, mean_class_accuracy
from visctx.metrics.folds import grouped_folds
from visctx.models.training import fit_model

DATA, WORK = Path(sys.argv[1]), Path(sys.argv[2])
PRESETS = ("deep", "paper", "tuned")
TIMED_OBJECTS = {"coco800": 800}  # 160 elsewhere; the objects per image vary most here


def crop_features(samples, engine, precision="auto"):
    crops = Feature(visctx.Backbone(precision=precision).fit(), 0)
    return normalize(engine.extract(samples, [crops])[0])


def crop_baseline(data, splits):
    """Print the best accuracy of scikit-learn's classifiers, and that of `deep`'s own."""
    values, groups = crop_features(data.samples, visctx.Engine()), data.samples.boxes.groups
    labels = data.samples.boxes.labels
    tested = np.concatenate([test for _, test in splits])

    def accuracy(classify):
        predicted = np.concatenate([classify(train, test) for train, test in splits])
        return mean_class_accuracy(labels[tested], predicted)

    def with_estimator(estimator, train, test):
        if isinstance(estimator, LinearDiscriminantAnalysis):
            count = len(set(labels[train]))
            estimator.set_params(priors=np.full(count, 1 / count))
        return estimator.fit(values[train], labels[train]).predict(values[test])

    def with_discriminant(train, test):
        classes, numbers = np.unique(labels[train], return_inverse=True)
        fit = fit_with_context([values[train]], numbers, groups[train])
        return classes[fit.object_alone.probabilities(values[test]).argmax(axis=1)]

    estimators = [
        *(
            LogisticRegression(C=c, class_weight="balanced", max_iter=500)
            for c in (0.3, 3, 30, 300)
        ),
        *(RidgeClassifier(alpha, class_weight="balanced") for alpha in (0.3, 3, 30)),
        *(LinearDiscriminantAnalysis("lsqr", shrinkage) for shrinkage in (0.1, 0.5, 0.9)),
    ]
    results = {repr(own): accuracy(partial(with_estimator, own)) for own in estimators}
    best = max(results, key=results.get)
    print(f"  crops: {results[best]:.1f} with {best}")
    print(f"  crops with the discriminant of deep: {accuracy(with_discriminant):.1f}", flush=True)


def model_of(data, preset):
    path = WORK / f"{data.folder.name}-{preset}.model"
    if not path.exists():
        visctx.train(data, preset=preset).save(path)
    return visctx.Model.load(path)


def test(data):
    for preset in PRESETS:
        result = visctx.evaluate(model_of(data, preset), data).to_dict()
        figures = "{mean_class_accuracy:.1f} ({low:.1f} to {high:.1f}) on {rows} rows"
        print(f"  {preset}: {figures.format(**result)}", end=", ")
        print(f"calibration error {result['calibration_error']:.1f}", flush=True)
    crop_baseline(data, [(data.rows("train"), data.rows("test"))])


def deep_in_folds(data, features=None):
    samples, engine = data.samples, visctx.Engine()
    classes, labels = np.unique(samples.boxes.labels, return_inverse=True)
    fold = grouped_folds(labels, samples.boxes.groups, 5, seed=2)  # the design saw seeds 0 and 1
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
    scores = np.zeros((2, len(labels), len(classes)))
    settings = {
        "preset": "deep",
        "features": features,
        "patches": 1000,
        "seed": 0,
        "engine": engine,
    }
    for train, held_out in splits:
        model = fit_model(samples.take(train), labels[train], **settings)
        both = model.score_with_and_without_context(samples.take(held_out), engine)
        scores[np.ix_([0, 1], held_out, model.classes)] = both
    for name, own in zip(("deep", "its object's block alone"), scores, strict=True):
        accuracy = mean_class_accuracy(labels, own.argmax(axis=1))
        print(f"  {name}: {accuracy:.1f}, calibration error {calibration_error(own, labels):.1f}")
    return splits


def folds(data):
    crop_baseline(data, deep_in_folds(data))


def smaller(data):
    deep_in_folds(data, "pooled224")
    timing(data, {"deep": visctx.train(data, preset="deep", features="pooled224")})


def timing(data, models=None):
    """Label all objects of evenly spaced images on every core, with the models taking turns."""
    image, engine = data.samples.boxes.image, visctx.Engine(cache=None)
    step = len(image) // TIMED_OBJECTS.get(data.folder.name.partition("-")[0], 160)
    samples = data.samples.take(np.flatnonzero(image % step == 0))
    models = models or {preset: model_of(data, preset) for preset in PRESETS}
    in_float32 = with_backbone(models["deep"].features, visctx.Backbone(precision="float32"))
    classifier = replace(models["deep"].classifier, features=tuple(in_float32))
    models["deep, float32"] = replace(models["deep"], features=in_float32, classifier=classifier)
    # This is all that `predict` does, with its mark on unfamiliar input.
    jobs = {name: model.probabilities_and_unfamiliar for name, model in models.items()}
    jobs |= {"crops": crop_features, "crops, float32": partial(crop_features, precision="float32")}
    if "bfloat16" not in visctx.Backbone().open().description:  # each pair is then the same
        del jobs["deep, float32"], jobs["crops"]
    seconds, images = dict.fromkeys(jobs, 0.0), samples.boxes.image
    for job in jobs.values():
        job(samples.take(np.arange(2)), engine)
    for half in (images % 2 == 0, images % 2 == 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job(samples.take(np.flatnonzero(half)), engine)
            seconds[name] += time.perf_counter() - start
    print(f"  {len(samples)} objects in {len(set(images))} images")
    for name, own in seconds.items():
        ratio = seconds["crops, float32"] / own
        print(f"  {name}: {1000 * own / len(samples):.1f} ms an object, {ratio:.1f}x", flush=True)


for name in sys.argv[4:] or ("coco800", "wildlife", "vhr10", "scenes8", "caltech101"):
    print(name, flush=True)
    part = {"test": test, "folds": folds, "smaller": smaller, "time": timing}[sys.argv[3]]
    part(import_set(DATA, WORK, name))
