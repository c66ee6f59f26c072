"""An audit's page, tables and stimuli."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visctx import progress
from visctx.annotations.boxes import CORNERS
from visctx.auditing.result import KIND, Audit
from visctx.backend.threads import ordered_map
from visctx.datasets.samples import load_checked
from visctx.datasets.windows import visible_box
from visctx.formats.images import write_image
from visctx.report.audit_figures import classes_figure, sweeps_figure
from visctx.report.audit_pictures import changed_answers, examples
from visctx.report.folder import write_figures, write_tables
from visctx.report.page import write_page
from visctx.storage.atomic import claim_folder, write_json

logger = logging.getLogger(__name__)

_STIMULI = "stimuli"
_STIMULUS_FILE = re.compile(r"\d{6,}-[a-z0-9.-]+\.png|manifest\.csv")


def write_audit(
    audit: Audit, folder: Path | str, *, write_images: bool = False, jobs: int | None = None
) -> Path:
    """Write the page, its tables and its figures, and return the page's path.

    With `write_images`, the folder ``stimuli`` gets every image that the model saw, and a manifest.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=4, backgrounds=4, views=1)
    >>> model = visctx.train(toys, preset="paper", features="gist256")
    >>> visctx.write_audit(visctx.audit(model, toys, sweep_sample=0), "report").name
    'index.html'
    """
    folder, summary = Path(folder), audit.to_dict()
    claim_folder(folder, KIND)
    objects = audit.to_pandas()
    tables = {"objects": objects, "classes": _per_class(summary), "sweeps": _sweeps(summary)}
    written = write_tables(folder, tables)
    write_json(folder / "audit.json", summary)
    figures = [("classes", classes_figure(summary))]
    figures += [("sweeps", sweeps_figure(summary))] if summary["sweeps"] else []
    write_page(
        folder / "index.html",
        "audit.html",
        title=f"How much does {summary['model'].get('name', 'the model')} lean on context?",
        summary=summary,
        dataset=audit.dataset.folder.resolve().name,
        figures=write_figures(folder, figures, ["classes", "sweeps"]),
        classes=sorted(summary["classes"], key=lambda row: -(row["background_gap"]["value"] or 0)),
        examples=examples(audit),
        changed=changed_answers(audit),
        tables=written,
    )
    earlier = [own for own in (folder / _STIMULI).glob("*") if _STIMULUS_FILE.fullmatch(own.name)]
    if earlier and not write_images:
        logger.warning(
            f"{folder / _STIMULI} is left from an earlier audit, and may not fit this one."
        )
    if write_images:
        for file in earlier:
            file.unlink()
        _write_stimuli(audit, objects, folder / _STIMULI, jobs)
    return folder / "index.html"


def _per_class(summary: dict[str, Any]) -> pd.DataFrame:
    rows = [
        {own["name"]: own["accuracy"] for own in row["conditions"]} | row
        for row in summary["classes"]
    ]
    return pd.json_normalize(rows).drop(columns="conditions").set_index("name").reset_index()


def _sweeps(summary: dict[str, Any]) -> pd.DataFrame:
    return pd.json_normalize(summary["sweeps"])


def _write_stimuli(audit: Audit, objects: pd.DataFrame, folder: Path, jobs: int | None) -> None:
    """Write each object's stimuli, in the order of the rows of `objects`."""

    def write(place: int) -> list[list[Any]]:
        rows = []
        for condition, (_, sample) in audit.trials.stimuli(np.array([place])).items():
            name, pixels = f"{place:06d}-{condition}.png", load_checked(sample.images[0])
            write_image(folder / name, pixels)
            rows.append([name, *visible_box(sample.boxes.xyxy[0], pixels)])
        return rows

    files = []
    with progress.task("Writing the stimuli", len(objects)) as advance:
        for rows in ordered_map(write, range(len(audit.true_class)), jobs):
            files += rows
            advance(len(rows))
    details = objects[["object", "truth", "group", "condition", "level", "image", "donor"]]
    details = details.rename(columns={"truth": "label", "image": "photograph"})
    manifest = pd.concat([pd.DataFrame(files, columns=["image", *CORNERS]), details], axis=1)
    write_tables(folder, {"manifest": manifest})
