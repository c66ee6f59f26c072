"""The figures and tables beside a report's page."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from visctx.formats.tables import write_csv
from visctx.report.figures import figure_bytes
from visctx.storage.atomic import write_bytes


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
    for name, figure in figures:
        contents = {kind: figure_bytes(figure, kind) for kind in kinds}
        for kind, content in contents.items():
            write_bytes(folder / f"{name}.{kind}", content)
        pngs[name] = contents["png"]
    for name in set(possible) - set(pngs):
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
