"""The figures and tables beside a report's page."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from visctx.errors import InputError
from visctx.formats.tables import write_csv
from visctx.report.figures import save_figure
from visctx.report.fonts import Key, write_key


def refuse_inputs_among(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    targets = {path.resolve() for path in outputs}
    if clash := next((path for path in inputs if path and path.resolve() in targets), None):
        raise InputError(f"{clash} is an input, and the report would replace it. Change --out.")


def write_figures(
    folder: Path,
    figures: Iterable[tuple[str, Figure]],
    possible: Sequence[str],
    kinds: Sequence[str] = ("png",),
) -> dict[str, bytes]:
    """Write each named figure in each kind of file, and return the PNGs for the page.

    Other `possible` figures are removed: an earlier report's would pass for part of this one.
    """
    pngs = {}
    numbers: Key = {}
    for name, figure in figures:
        contents = {kind: save_figure(figure, folder / f"{name}.{kind}", numbers) for kind in kinds}
        pngs[name] = contents["png"]
    for name in set(possible) - set(pngs):
        write_key(folder / f"{name}.png", {})
        for kind in kinds:
            (folder / f"{name}.{kind}").unlink(missing_ok=True)
    return pngs


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """Write the tables that have rows, and return their names. Remove the files of the others."""
    for name, table in tables.items():
        if len(table):
            write_csv(folder / f"{name}.csv", table)
        else:
            (folder / f"{name}.csv").unlink(missing_ok=True)
    return [name for name, table in tables.items() if len(table)]
