"""``visctx extract`` and ``visctx cache``."""

import logging
import re
from pathlib import Path
from typing import Annotated

import typer

from visctx import __version__
from visctx.cli import options
from visctx.cli.options import DeviceName, Json
from visctx.cli.output import print_json, print_table, say
from visctx.errors import InputError

logger = logging.getLogger(__name__)

app = typer.Typer()
cache_app = typer.Typer(no_args_is_help=True, help="Show or free the cache of finished work.")


@app.command()
def extract(
    source: Annotated[
        Path, typer.Argument(metavar="DATASET|FOLDER", help="A dataset, or any folder of images.")
    ],
    features: options.Features = None,
    out: Annotated[Path | None, typer.Option(help="The .npz or .csv file to write.")] = None,
    dictionary: Annotated[
        Path | None, typer.Option(help="Use the HMAX patches of this dictionary or model.")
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
    as_json: Json = False,
) -> None:
    """Compute features (by default hmax256,gist512) into the cache and, with --out, a file."""
    from visctx.datasets.dataset import MANIFEST
    from visctx.pipeline import extraction
    from visctx.pipeline.cache import Cache
    from visctx.pipeline.engine import Engine
    from visctx.storage.archive import check_target
    from visctx.storage.atomic import refuse_overwriting

    if not (part := re.fullmatch(r"\s*([0-9]+)\s*/\s*([0-9]+)\s*", shard or "0/1")):
        raise InputError(f"--shard is '{shard}'. Give the part and the number of parts, as 0/4.")
    beside = out.with_suffix(".dictionary") if out and not dictionary else None
    if out:
        refuse_overwriting(out, [source / MANIFEST, dictionary])
        extraction.check_output(out)
    if beside:
        check_target(beside, extraction.KIND)
    engine = Engine(device.value, jobs, Cache(required=not out), scheduler)
    result = extraction.extract(
        source,
        features=features,
        dictionary=dictionary,
        patches=patches,
        seed=seed,
        shard=(int(part[1]), int(part[2])),
        engine=engine,
    )
    learned = any(map(extraction.learns, result.features))
    if beside and learned:
        extraction.write_dictionary(beside, result.features)
        logger.info(
            "Features are comparable only under one dictionary. To describe other images the same "
            f"way, give --dictionary {beside}"
        )
    if out:
        result.save(out)
    rows, values = len(result.table), len(result.columns)
    computed = engine.tally["computed"]
    if as_json:
        return print_json(
            {
                "rows": rows,
                "values": values,
                "features": [feature.name for feature in result.features],
                "computed": computed,
                "reused": rows - computed,
                "out": out and str(out),
                "dictionary": str(dictionary or beside)
                if learned and (dictionary or beside)
                else None,
                "seed": seed,
                "visctx_version": __version__,
            }
        )
    return say(
        f"{rows:,} rows of {values:,} values: {computed:,} computed, {rows - computed:,} reused"
        + (f". Wrote {out}" if out else ", all now in the cache")
    )


def _usage() -> dict:
    from visctx.pipeline.cache import SECTIONS, Cache

    cache = Cache()
    sizes = {
        section: [path.stat().st_size for path in cache.files(section)] for section in SECTIONS
    }
    sections = {name: {"files": len(own), "bytes": sum(own)} for name, own in sizes.items()}
    return {
        "folder": str(cache.folder),
        "bytes": sum(map(sum, sizes.values())),
        "sections": sections,
    }


@cache_app.command()
def info(as_json: Json = False) -> None:
    """Show where the cache is and how much it holds. VISCTX_CACHE moves it."""
    usage = _usage()
    if as_json:
        return print_json(usage)
    say(f"{usage['folder']}: {usage['bytes'] / 1e6:,.1f} MB")
    rows = [[name, own["files"], own["bytes"] / 1e6] for name, own in usage["sections"].items()]
    return print_table(["section", "files", "MB"], rows)


@cache_app.command()
def clear(as_json: Json = False) -> None:
    """Delete what visctx has cached. It is computed again when it is needed."""
    from visctx.pipeline.cache import Cache

    usage = _usage()
    Cache().clear()
    print_json(usage) if as_json else say(
        f"Freed {usage['bytes'] / 1e6:,.1f} MB in {usage['folder']}"
    )
