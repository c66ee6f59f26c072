"""``visctx audit``."""

from pathlib import Path
from typing import Annotated

import typer

from visctx.cli import options
from visctx.cli.bound_options import parse_class_map
from visctx.cli.options import DatasetFolder, DeviceName, Json
from visctx.cli.output import print_json, print_table, say
from visctx.errors import InputError

app = typer.Typer()


@app.command()
def audit(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A visctx model, a classifier or detector of transformers, or module:function.",
        ),
    ],
    dataset: DatasetFolder,
    out: Annotated[Path | None, typer.Option(help="Folder for the page and its tables.")] = None,
    split: options.TestedSplit = None,
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B|FILE", help="For a function: the class of each of its scores."),
    ] = None,
    class_map: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL=DATASET", help="Say what a class of the model means."),
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(
            metavar="TIMES|image",
            help="What a classifier that takes no boxes sees: a square of so many times the "
            "object, or the whole image.  [default: 2]",
        ),
    ] = None,
    sample: Annotated[int, typer.Option(min=2, help="The most objects to audit.")] = 1000,
    sweep_sample: Annotated[
        int, typer.Option(min=0, help="The most of those in the sweeps; 0 for no sweeps.")
    ] = 200,
    every_object: Annotated[
        bool, typer.Option("--all", help="Audit and sweep every object, and no sample.")
    ] = False,
    write_images: Annotated[
        bool, typer.Option("--write-images", help="With --out, save the stimuli and a manifest.")
    ] = False,
    seed: options.Seed = 0,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: Json = False,
) -> None:
    """Measure how much any trained model leans on context."""
    from visctx.auditing import auditor
    from visctx.auditing.result import KIND
    from visctx.extraction.engine import Engine
    from visctx.storage.atomic import check_folder, claim_folder

    if write_images and not out:
        raise InputError("--write-images saves the stimuli. Give a folder for them with --out.")
    if out:
        check_folder(out, KIND, force=force)
    result = auditor.audit(
        model,
        dataset,
        classes=_class_names(classes) if classes else None,
        class_map=parse_class_map(class_map or ()),
        window=window,
        split=split,
        sample=None if every_object else sample,
        sweep_sample=None if every_object and sweep_sample else sweep_sample,
        seed=seed,
        engine=Engine(device.value, jobs),
    )
    summary = result.to_dict()
    if out:
        from visctx.report.audit import write_audit

        claim_folder(out, KIND, force=force)
        summary["page"] = str(write_audit(result, out, write_images=write_images, jobs=jobs))
    if as_json:
        print_json(summary)
        return
    keys = ["accuracy", "low", "high", "rows"]
    rows = [[row["name"], *map(row.get, keys)] for row in summary["conditions"]]
    print_table(["condition", *keys], rows)
    say("\n".join(summary["findings"]))
    say(f"Wrote {summary['page']}" if out else "--out DIR writes a page, with classes and sweeps.")


def _class_names(given: str) -> list[str]:
    from visctx.formats.class_lists import read_names

    if "," in given:
        return [name.strip() for name in given.split(",")]
    return list(read_names(Path(given)).names.values())
