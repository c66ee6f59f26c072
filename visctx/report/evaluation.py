"""Confusion matrices as figures, and the files of an evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visctx.formats.tables import write_csv
from visctx.metrics.breakdown import breakdown_in_words, value_name
from visctx.metrics.context_gain import gain_in_words
from visctx.models.evaluation import KIND, Evaluation
from visctx.report.figures import new_figure, save_figure, style
from visctx.report.fonts import Key
from visctx.report.page import write_page
from visctx.report.sheets import mistakes_sheet, write_sheet
from visctx.storage.atomic import claim_folder, write_json

_MOST_NUMBERED, _MOST_NAMED = 20, 150  # classes
_MOST_VALUES = 200  # of a column, on the page
_BY_VALUE = "accuracy-by-value.csv"


def side_for(classes: int) -> float:
    """Return the inches that one matrix needs for its labels to be legible."""
    return float(np.clip(1.6 + 0.27 * min(classes, 20) + 0.09 * max(classes - 20, 0), 3.4, 18))


@style()
def draw_confusion(axes: Any, counts: np.ndarray, classes: Sequence[Any], title: str) -> Any:
    """Draw each row's shares, in percent, and return the image for a colour bar."""
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    size = 8 if len(classes) <= _MOST_NUMBERED else 6
    if len(classes) <= _MOST_NAMED:
        names = [str(name)[:24] for name in classes]
        slant = {"rotation": 50 if size == 8 else 90, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(names)), names, fontsize=size, **slant)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if len(classes) <= _MOST_NUMBERED:
        for row, column in np.argwhere(shares >= 0.5):
            share = shares[row, column]
            colour = "white" if share > 55 else "black"
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", size=7, color=colour)
    axes.set(xlabel="Predicted", ylabel="True", title=title)
    axes.spines[:].set(visible=True, color="#bbbbbb")
    return image


@style()
def write_evaluation(
    evaluation: Evaluation, folder: Path | str, *, lead: dict[str, Any] | None = None
) -> None:
    """Write a page, the confusion matrix, the predictions, the worst mistakes and the summary.

    `folder` must be new, empty, or hold an earlier evaluation. An evaluation that was made with
    `by` also gives ``accuracy-by-value.csv``. `lead` is a result of `Evaluation.compare`, with the
    other model's name under ``over``.

    Examples
    --------
    >>> import os
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=4, backgrounds=4, views=1)
    >>> model = visctx.train(toys, preset="paper", features="gist256")
    >>> visctx.write_evaluation(visctx.evaluate(model, toys), "report")
    >>> sorted(name for name in os.listdir("report") if not name.startswith("."))
    ['confusion.csv', 'confusion.png', 'evaluation.json', 'index.html', 'mistakes.png',
     'predictions.csv']
    """
    folder = Path(folder)
    claim_folder(folder, KIND)
    confusion, classes = evaluation.confusion(), evaluation.model.classes
    title = f"Mean class accuracy {evaluation.mean_class_accuracy:.1f}% on '{evaluation.split}'"
    if evaluation.training_rows:
        title += f"\n(includes {evaluation.training_rows} training rows)"
    side = side_for(len(classes)) + 0.8
    figure, axes = new_figure(side + 0.8, side)
    image = draw_confusion(axes, confusion.to_numpy(), classes, title)
    figure.colorbar(image, ax=axes, shrink=0.6, label="Percent of the true class")
    numbers: Key = {}
    confusion_png = save_figure(figure, folder / "confusion.png", numbers)
    write_csv(folder / "confusion.csv", confusion.reset_index(allow_duplicates=True))
    write_csv(folder / "predictions.csv", evaluation.to_pandas())
    write_sheet(folder / "mistakes.png", mistakes_sheet(evaluation, numbers=numbers))
    summary = evaluation.to_dict()
    if lead:
        summary["lead"] = lead
    write_json(folder / "evaluation.json", summary)
    values = summary["by"]["values"] if summary["by"] else []
    if values:
        write_csv(folder / _BY_VALUE, pd.DataFrame(values))
    else:
        (folder / _BY_VALUE).unlink(missing_ok=True)  # an earlier evaluation's
    gain, scored = summary["context_gain"], [row for row in summary["classes"] if row["rows"]]
    write_page(
        folder / "index.html",
        "evaluation.html",
        title=f"Evaluation on {evaluation.dataset.folder.resolve().name}",
        summary=summary,
        lead=lead,
        gain=gain,
        gain_in_words=gain and gain_in_words(gain),
        by_in_words=values and breakdown_in_words(summary),
        by_values=[own | {"name": value_name(own["value"])} for own in values[:_MOST_VALUES]],
        by_file=_BY_VALUE,
        classes=sorted(scored, key=lambda row: row["accuracy"]),
        confusion=confusion_png,
        mistakes=(folder / "mistakes.png").read_bytes(),
    )
