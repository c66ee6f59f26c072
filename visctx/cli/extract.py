"""``visctx extract``."""

import logging
import re
from pathlib import Path
from typing import Annotated

import typer

from visctx.cli import guards, options
from visctx.cli.options import DeviceName, Json
from visctx.cli.output import print_result
from visctx.errors import InputError

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def extract(
    source: Annotated[
        Path, typer.Argument(metavar="DATASET|FOLDER", help="A dataset, or any folder of images.")
    ],
    features: options.Features = None,
    backbone: options.Backbone = None,
    out: Annotated[Path | None, typer.Option(help="The .npz or .csv file to write.")] = None,
    dictionary: Annotated[
        Path | None,
        typer.Option(help="Use the HMAX patches of this dictionary, model or .mat file."),
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Do only part I of N, counted from 0.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Compute on a Dask cluster.")
    ] = None,
    patches: options.Patches = 1000,
    seed: options.Seed = 0,
    device: options.Device = DeviceName.auto,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: Json = False,
) -> None:
    """Compute features (by default hmax256,gist512) into the cache and, with --out, a file."""
    from visctx.datasets.manifest import MANIFEST
    from visctx.extraction import export
    from visctx.extraction.cache import Cache
    from visctx.extraction.dictionary import KIND, write_dictionary
    from visctx.extraction.engine import Engine

    if not (part := re.fullmatch(r"\s*([0-9]+)\s*/\s*([0-9]+)\s*", shard or "0/1")):
        raise InputError(f"--shard is '{shard}'. Give the part and the number of parts, as 0/4.")
    new_dictionary = out.with_suffix(".dictionary") if out and not dictionary else None
    if out:
        inputs, what = [source / MANIFEST, dictionary], "a file of visctx's features"
        guards.check_output(out, what, guards.is_features, force=force, inputs=inputs)
        if export.check_output(out).suffix.lower() == ".csv":
            settings = out.with_suffix(".visctx.json")
            guards.check_output(settings, "visctx's settings", guards.is_settings, force=force)
    if new_dictionary:
        guards.check_archive(new_dictionary, KIND, force=force)
    engine = Engine(device.value, jobs, Cache(required=not out), scheduler)
    result = export.extract(
        source,
        features=features,
        backbone=backbone,
        dictionary=dictionary,
        patches=patches,
        seed=seed,
        shard=(int(part[1]), int(part[2])),
        engine=engine,
    )
    intensity_range = result.settings["intensity_range"]
    # A range that was found from these images must also serve the images that are compared.
    learned = isinstance(intensity_range, tuple) or any(f.learns for f in result.features)
    if new_dictionary and learned:
        write_dictionary(new_dictionary, result.features, result.settings)
        logger.info(
            "Features are comparable only under one dictionary. To describe other images the same "
            f"way, give --dictionary {new_dictionary}"
        )
    if out:
        result.save(out)
    summary, computed = result.to_dict(), engine.tally["computed"]
    rows, values, used = summary["rows"], summary["values"], dictionary or new_dictionary
    summary |= {"computed": computed, "reused": rows - computed, "out": out and str(out)}
    summary |= {"dictionary": str(used) if learned and used else None, "seed": seed}
    counts = f"{computed:,} computed, {rows - computed:,} reused"
    place = f". Wrote {out}" if out else ", all now in the cache"
    print_result(summary, f"{rows:,} rows of {values:,} values: {counts}{place}", as_json=as_json)
