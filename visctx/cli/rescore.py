"""`visctx rescore`: new scores for a detector's boxes, from their context."""

import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visctx import __version__
from visctx.cli import bound_options as shared
from visctx.cli import guards
from visctx.cli.options import Force, Json
from visctx.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from visctx.bounds import Validation

logger = logging.getLogger(__name__)
app = typer.Typer(no_args_is_help=True, help="Give detections better scores from their context.")

Iou = Annotated[
    float | None,
    shared.option(
        "Fit for AP at this IoU alone.  [default: 0.50:0.95 for coco and lvis; else 0.5]"
    ),
]
RescorerFile = Annotated[Path, typer.Argument(help="The rescorer's file.")]


@app.command()
@shared.with_inputs
def fit(
    inputs: shared.Inputs,
    rescorer: RescorerFile,
    iou: Iou = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Learn a rescorer from a detector's output on labelled images that it was not trained on."""
    from visctx.bounds import fit_rescorer
    from visctx.bounds.rescoring.storing import KIND

    guards.check_archive(rescorer, KIND, force=force, inputs=inputs.paths)
    fitted = fit_rescorer(**inputs.read(), iou=iou)
    fitted.save(rescorer)
    result = fitted.to_dict()
    if as_json:
        print_json({"rescorer": str(rescorer), **result})
        return
    rescored = sum(entry["rescored"] for entry in result["classes"])
    say(f"{rescorer} rescores {rescored} of {len(result['classes'])} classes.")
    say("`visctx rescore validate` measures what that gains.")


@app.command()
def apply(
    rescorer: RescorerFile,
    detections: shared.Detections,
    output: Annotated[Path, typer.Argument(help="File or folder to write, in the same format.")],
    detection_names: Annotated[
        Path | None, typer.Option("--names", "--detection-names", help="Names of numbered classes.")
    ] = None,
    detection_layout: shared.Layout = None,
    score_column: shared.ScoreColumn = None,
    box_scale: Annotated[
        float | None, typer.Option(help="Factor that brings the boxes to the size of the fit's.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write the detections again with new scores. No ground truth is needed."""
    from visctx.bounds import Rescorer, write_scores
    from visctx.formats import notices
    from visctx.formats.files import plain_suffix
    from visctx.storage.atomic import refuse_overwriting

    refuse_overwriting(output, [rescorer, detections, detection_names])
    fitted, layout = Rescorer.load(rescorer), shared.value_of(detection_layout)
    read = partial(fitted.read, layout=layout, names=detection_names, score_column=score_column)
    boxes = read(detections)
    with notices.collected() as notes:
        scores = fitted.apply(boxes, box_scale=box_scale)

    def is_ours(file: Path) -> bool:
        return guards.has_receipt(file) or guards.same_detections(read(file), boxes, scores)

    if detections.is_file():
        if plain_suffix(output) != plain_suffix(detections):
            logger.warning(f"{output} gets the format of {detections}, whatever its suffix says.")
        guards.check_output(output, "the output of `rescore apply`", is_ours, force=force)
    write_scores(boxes, scores, output, force=force)
    guards.keep_receipt(output)
    changed = int((scores != boxes.scores).sum())
    if as_json:
        counts = {"output": str(output), "detections": len(boxes), "changed": changed}
        print_json(
            {**counts, "notes": notes, "settings": fitted.settings, "visctx_version": __version__}
        )
    else:
        say(f"{changed:,} of {len(boxes):,} scores changed: {output}")


@app.command()
@shared.with_inputs
def validate(
    inputs: shared.Inputs,
    iou: Iou = None,
    out: Annotated[
        Path | None, typer.Option(help="Folder for a page and the out-of-fold detections.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Measure what rescoring gains, by cross-validation over images."""
    from visctx.bounds import validate_rescorer

    arguments = inputs.read()
    if out:
        from visctx.report.rescoring import claim, write_rescoring_report

        claim(out, inputs.detections, inputs.paths, force=force)
    result = validate_rescorer(**arguments, iou=iou)
    if out:
        logger.info("The report is %s.", write_rescoring_report(result, out))
    if as_json:
        print_json(result.to_dict())
    else:
        _print(result)


def _print(result: "Validation") -> None:
    from visctx.metrics.coco_summary import AP_NAMES

    folds, (thresholds, mean, classes) = result.settings["folds"], result.fitted
    rows = [
        [c.name, f"{c.ap_before:.2f}", f"{c.ap_after:.2f}", _gain(c.gain, c.low, c.high),
         f"{c.context_gain:+z.2f}", f"{c.folds_rescored}/{folds}"]
        for c in sorted(classes, key=lambda c: -c.gain)
    ]  # fmt: skip
    print_table(["class", "AP before", "after", "gain (95%)", "by context", "folds rescored"], rows)
    say()
    say(
        f"mAP at IoU {thresholds}: {mean.ap_before:.2f} before, {mean.ap_after:.2f} after, "
        f"{_gain(mean.gain, mean.low, mean.high)}."
    )
    context = _gain(mean.context_gain, mean.context_low, mean.context_high)
    say(f"Due to context, beyond score and geometry: {context}.")
    if result.coco_before and result.coco_after:
        both = {"before": result.coco_before, "after": result.coco_after}
        cells = [
            [when, *(None if own[key] is None else f"{own[key]:.2f}" for key in AP_NAMES)]
            for when, own in both.items()
        ]
        say()
        print_table(["", *AP_NAMES.values()], cells)


def _gain(value: float, low: float, high: float) -> str:
    return f"{value:+z.2f} ({low:+z.2f} to {high:+z.2f})"
