"""``visctx train``, ``evaluate`` and ``export``."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from visctx import __version__
from visctx.cli import guards, options
from visctx.cli.options import DatasetFolder, DeviceName, Json, ModelFile
from visctx.cli.output import print_json, print_result, print_table, say

app = typer.Typer()


class Preset(StrEnum):
    paper = "paper"
    tuned = "tuned"
    deep = "deep"


@app.command()
def train(
    dataset: DatasetFolder,
    model: ModelFile,
    preset: Annotated[
        Preset,
        typer.Option(help="The paper's model, features chosen for the data, or a network."),
    ] = Preset.tuned,
    features: options.Features = None,
    backbone: options.Backbone = None,
    scaling: options.Scaling = None,
    robust: Annotated[
        bool, typer.Option("--robust", help="Also train on backgrounds of other classes.")
    ] = False,
    split: Annotated[str, typer.Option(help="The rows to learn from: train or all.")] = "train",
    patches: options.Patches = 1000,
    thumbnails: Annotated[
        bool, typer.Option(help="Keep 64-pixel copies of the training images, to recognise them.")
    ] = True,
    seed: options.Seed = 0,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: Json = False,
) -> None:
    """Train a classifier of objects in their context."""
    from visctx.datasets.dataset import Dataset
    from visctx.extraction.engine import Engine
    from visctx.models import training
    from visctx.models.model import KIND

    guards.check_archive(model, KIND, force=force)
    data, engine = Dataset.open(dataset), Engine(device.value, jobs)
    fit = partial(
        training.train,
        data,
        split=split,
        preset=preset.value,
        features=features,
        backbone=backbone,
        scaling=scaling and scaling.value,
        patches=patches,
        seed=seed,
        engine=engine,
    )
    trained = fit(robust=robust)
    trained.save(model, thumbnails=thumbnails)
    summary = trained.to_dict()
    if robust:
        from visctx.auditing.robustness import compare_robust

        summary["robustness"] = compare_robust(fit, trained, data, split, seed=seed, engine=engine)
    if as_json:
        print_json({**summary, "model": str(model), "visctx_version": __version__})
        return
    names = " + ".join(summary["features"])
    say(f"Trained on {summary['rows']:,} rows: {names}, {summary['route']}")
    if preset == Preset.deep:
        say("Weights: " + ", ".join(f"{name} {own:g}" for name, own in summary["weights"].items()))
    if (accuracy := summary["cross_validated_accuracy"]) is not None:
        say(f"Mean class accuracy {accuracy:.1f}% in nested cross-validation of the training rows")
    if gain := summary.get("context_gain"):
        _print_context_gain(gain)
    if robustness := summary.get("robustness"):
        say("On held-out rows, beside the same training without --robust:")
        keys = "plain", "robust", "value", "low", "high"
        rows = [[name, *map(own.get, keys)] for name, own in robustness.items()]
        print_table(["", "plain", "robust", "change", "low", "high"], rows)
    say(f"Wrote {model}. 'visctx evaluate' measures its accuracy on held-out rows.")


def _print_context_gain(gain: dict[str, Any]) -> None:
    from visctx.metrics.context_gain import gain_in_words

    keys = "rows", "object_alone", "with_context", "value", "low", "high"
    rows = [[own.get("size", "all"), *map(own.get, keys)] for own in (gain, *gain["by_size"])]
    print_table(["objects", "rows", "object alone", "with context", "gain", "low", "high"], rows)
    say(gain_in_words(gain))


@app.command()
def evaluate(
    model: ModelFile,
    dataset: DatasetFolder,
    split: options.TestedSplit = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Also give the accuracy per site, season or the like."),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Also give the lead over this model.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Folder for a page, with the confusions and the worst mistakes."),
    ] = None,
    backbone: options.MovedBackbone = None,
    seed: options.Seed = 0,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: Json = False,
) -> None:
    """Score a model on any dataset that has its class names."""
    from visctx.cli.breakdown import print_breakdown
    from visctx.datasets.dataset import Dataset
    from visctx.extraction.engine import Engine
    from visctx.models import evaluation
    from visctx.models.model import Model
    from visctx.storage.atomic import claim_folder

    scored = Model.load(model, backbone=backbone)
    other = Model.load(against) if against else None
    data, engine = Dataset.open(dataset), Engine(device.value, jobs)
    by = None if by is None else data.find_column(by)
    score = partial(evaluation.evaluate, dataset=data, split=split, seed=seed, engine=engine)
    if out:
        claim_folder(out, evaluation.KIND, force=force)
    result = score(scored, by=by)
    summary = result.to_dict()
    if other:
        theirs = score(other)
        summary["lead"] = {
            "over": str(against),
            "its_accuracy": theirs.mean_class_accuracy,
            **result.compare(theirs),
        }
    if out:
        from visctx.report.evaluation import write_evaluation

        write_evaluation(result, out, lead=summary.get("lead"))
    if as_json:
        print_json(summary)
        return
    print_table(["class", "rows", "accuracy"], [row.values() for row in summary["classes"]])
    if gain := summary["context_gain"]:
        say()
        _print_context_gain(gain)
    if by is not None:
        print_breakdown(summary)
    low, high, learned = summary["low"], summary["high"], summary["training_rows"]
    say(
        f"Mean class accuracy {summary['mean_class_accuracy']:.1f}%"
        + f" (95% interval {low:.1f} to {high:.1f})"
        + f" on {summary['rows']:,} rows of '{summary['split']}'"
        + (f", {learned:,} of them training rows" if learned else "")
        + f"; chance is {summary['chance']:.1f}%"
    )
    if lead := summary.get("lead"):
        say(
            f"Minus the {lead['its_accuracy']:.1f}% of {against}: {lead['value']:+z.1f} (paired "
            f"95% interval {lead['low']:+z.1f} to {lead['high']:+z.1f}) on {lead['rows']:,} rows"
        )


@app.command()
def export(
    model: ModelFile,
    out: Annotated[Path, typer.Option(help="Folder for the files.")],
    dataset: Annotated[
        Path | None, typer.Option(help="Also write LIBSVM's input for each of its splits.")
    ] = None,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: Json = False,
) -> None:
    """Write a model, and features, in LIBSVM's own formats."""
    from visctx.extraction.engine import Engine
    from visctx.models.libsvm import KIND, export_libsvm
    from visctx.storage.atomic import claim_folder

    if force:
        claim_folder(out, KIND, force=True)
    written = export_libsvm(model, out, dataset, Engine(device.value, jobs))
    files = [str(path) for path in written]
    summary = {"files": files, "visctx_version": __version__}
    print_result(summary, f"Wrote {', '.join(files)}", as_json=as_json)
