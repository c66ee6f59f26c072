"""``visctx experiment`` and ``visctx demo``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from visctx.cli import options
from visctx.cli.options import DatasetFolder, DeviceName, Json
from visctx.cli.output import print_json, print_table, say
from visctx.errors import InputError

if TYPE_CHECKING:
    from visctx.experiments.settings import Settings

app = typer.Typer(no_args_is_help=True, help="Run Marat & Itti's experiments and write a report.")
demo_app = typer.Typer()

Out = Annotated[Path, typer.Option(help="Folder for the page, its tables and its figures.")]
AllTrials = Annotated[
    bool, typer.Option("--all-trials", help="List the trials of every draw, not only the first.")
]

_DESCRIPTIONS = {
    "window": "Compare features and window sizes (Tables 1 and 2).",
    "shift": "Move the test windows sideways (Table 3).",
    "p-context": "Vary the share of training images in context (Figures 3 and 4).",
    "confusion": "Draw confusion matrices (Figures 5 and 6).",
    "shuffled": "Part learning to ignore clutter from learning what it means.",
    "controls": "Swap the background, or remove, blur or add noise to the object.",
    "bound": "Bound what the context classifier could add to the object classifier.",
}


def one_experiment(
    context: typer.Context,
    dataset: DatasetFolder,
    out: Out,
    features: Annotated[
        str | None,
        typer.Option(
            help="Feature sets, as in hmax256,gist512,hmax256+gist512.  [default: the paper's six]"
        ),
    ] = None,
    backbone: options.Backbone = None,
    windows: Annotated[
        str | None, typer.Option(help="Window sides to try with both HMAX and Gist, as in 256,384.")
    ] = None,
    shifts: Annotated[
        str, typer.Option(help="For shift: pixels to the right, as in 10,20,40.")
    ] = "20",
    p_context: Annotated[
        str | None, typer.Option(help="For p-context: percentages.  [default: 0,10,...,100]")
    ] = None,
    draws: Annotated[int, typer.Option(help="Draws of each mixed training set.")] = 10,
    permutations: Annotated[int, typer.Option(help="For bound: shuffles of the context.")] = 999,
    scaling: options.Scaling = None,
    all_trials: AllTrials = False,
    patches: options.Patches = 1000,
    seed: options.Seed = 0,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: Json = False,
) -> None:
    from visctx.experiments.settings import Settings, sets_for_windows

    if features and windows:
        raise InputError("--features and --windows both choose the feature sets. Give one of them.")
    given: dict[str, Any] = {
        "experiments": context.info_name,
        "features": sets_for_windows(windows, has_backbone=bool(backbone)) if windows else features,
        "backbone": backbone,
        "scaling": scaling and scaling.value,
        "shifts": shifts,
        "p_context": p_context,
    }
    chosen = {name: value for name, value in given.items() if value is not None}
    settings = Settings(
        draws=draws, permutations=permutations, patches=patches, seed=seed, **chosen
    )
    _run(dataset, settings, out, device, jobs, as_json, force=force, all_trials=all_trials)


for _name, _description in _DESCRIPTIONS.items():
    app.command(_name, help=_description)(one_experiment)


@app.command()
def run(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The experiments to run.")],
    out: Out,
    dataset: Annotated[
        Path | None, typer.Option(help="Run on this dataset instead of the file's.")
    ] = None,
    backbone: options.Backbone = None,
    scaling: options.Scaling = None,
    all_trials: AllTrials = False,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: Json = False,
) -> None:
    """Run the experiments that a TOML file describes, into one report."""
    from visctx.experiments.settings import read_settings

    settings, source = read_settings(file)
    settings = replace(settings, scaling=scaling.value) if scaling else settings
    settings = replace(settings, backbone=backbone) if backbone else settings
    _run(
        dataset or source, settings, out, device, jobs, as_json, force=force, all_trials=all_trials
    )


@demo_app.command()
def demo(
    out: Out = Path("visctx-demo"),
    seed: options.Seed = 0,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: Json = False,
) -> None:
    """Render a small database, audit a model of it, run the main experiments and write pages."""
    from visctx import audit, render_dataset, train, write_audit
    from visctx.experiments.settings import Settings
    from visctx.extraction.engine import Engine
    from visctx.report.study import KIND
    from visctx.storage.atomic import claim_folder

    settings = Settings(
        title="visctx demo: object classification in context",
        experiments=("window", "p-context", "confusion", "shuffled"),
        features=("hmax256", "gist512", "hmax256+gist512"),
        p_context=(0, 10, 25, 50, 75, 100),
        draws=3,
        seed=seed,
    )
    engine = Engine(device.value, jobs)
    claim_folder(out, KIND, force=force)
    toys = render_dataset(out / "rendered", seed=seed, items=6, backgrounds=8, views=4)
    model = train(toys, preset="paper", features="gist256,gist512", seed=seed, engine=engine)
    result = audit(model, toys, sample=100, sweep_sample=30, seed=seed, engine=engine)
    pages = {"audit_page": str(write_audit(result, out / "audit"))}
    _run(toys.folder, settings, out, device, jobs, as_json, force=force, other_pages=pages)


def _run(
    source: Path | dict[str, Any],
    settings: "Settings",
    out: Path,
    device: DeviceName,
    jobs: int | None,
    as_json: bool,
    *,
    force: bool,
    all_trials: bool = False,
    other_pages: dict[str, str] | None = None,
) -> None:
    """Run on a dataset, or on a database of this size that is rendered into the output folder."""
    from visctx.datasets.making import render_dataset
    from visctx.experiments.study import run_study
    from visctx.extraction.engine import Engine
    from visctx.report.study import KIND, write_report
    from visctx.storage.atomic import claim_folder

    engine = Engine(device.value, jobs)
    claim_folder(out, KIND, force=force)
    dataset = source if isinstance(source, Path) else render_dataset(out / "rendered", **source)
    study = run_study(dataset, settings, all_trials=all_trials, engine=engine)
    page, summary = write_report(study, out), study.to_dict()
    pages = {"page": str(page), **(other_pages or {})}
    if as_json:
        print_json(summary | pages)
        return
    for experiment in settings.experiments:
        own = [row for row in study.results if row["experiment"] == experiment]
        _print_results(experiment, own)
    if bound := summary.get("bound"):
        keys = ["baseline", "bound", "concatenated", "offered", "chance", "gain_beyond_chance"]
        rows = [
            [row["name"], *(row[key] for key in keys)]
            for row in [*bound["classes"], bound | {"name": "mean"}]
        ]
        print_table(["bin-AP", *(key.replace("_", " ") for key in keys)], rows)
    for claim in summary["claims"]:
        if claim["contrasts"]:
            say(f"Claim {claim['number']}, {claim['verdict']}: {claim['claim']}")
            if claim["reason"]:
                say(f"  {claim['reason']}")
    say(" ".join(summary["findings"]))
    say(f"Wrote {' and '.join(pages.values())}")


def _print_results(experiment: str, results: list[dict[str, Any]]) -> None:
    """A column per feature set and a line per condition. Curves show only their first panel."""
    if experiment == "p-context":
        first = results[0]["test_set"], results[0]["test_background"]
        results = [row for row in results if (row["test_set"], row["test_background"]) == first]
    lines: dict[str, dict[str, str]] = {}
    for row in results:
        words = [f"{row['test_set']} on {row['test_background']}", f"p_context {row['p_context']}"]
        words += [f"shift {row['shift']}"] * (experiment == "shift")
        words += [f"{row['control']} {row['level'] or ''}".strip()] * bool(row["control"])
        words += [row["variant"]] * (row["variant"] != "standard")
        cell = "*" * row["collapsed"] + f"{row['accuracy']:.1f}"
        lines.setdefault(", ".join(words), {})[row["features"]] = cell
    sets = list(dict.fromkeys(row["features"] for row in results))
    print_table([experiment, *sets], [[name, *map(own.get, sets)] for name, own in lines.items()])
    if any(row["collapsed"] for row in results):
        say("* Collapsed: the classifier names one class for nearly everything.")
    say()
