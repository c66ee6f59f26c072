"""`visctx rescore`: new scores for a detector's boxes, from their context."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from visctx import __version__
from visctx.cli import bound_options as shared
from visctx.cli import guards
from visctx.cli.options import Force, Json
from visctx.cli.output import print_json, print_table, say

app = typer.Typer(no_args_is_help=True, help="Give detections better scores from their context.")

Iou = Annotated[float, typer.Option(help="IoU threshold at which a detection is a true positive.")]
RescorerFile = Annotated[Path, typer.Argument(help="The rescorer's file.")]


@app.command()
@shared.with_inputs
def fit(
    inputs: shared.Inputs,
    rescorer: RescorerFile,
    iou: Iou = 0.5,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Learn a rescorer from a detector's output on labelled images that it was not trained on."""
    from visctx.bounds import fit_rescorer
    from visctx.bounds.rescoring.rescorer import KIND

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
def validate(inputs: shared.Inputs, iou: Iou = 0.5, as_json: Json = False) -> None:
    """Measure what rescoring gains, by cross-validation over images."""
    from visctx.bounds import validate_rescorer

    result = validate_rescorer(**inputs.read(), iou=iou)
    if as_json:
        print_json(result.to_dict())
        return
    folds, mean = result.settings["folds"], result.mean
    rows = [
        [c.name, f"{c.ap_before:.2f}", f"{c.ap_after:.2f}", _gain(c.gain, c.low, c.high),
         f"{c.context_gain:+z.2f}", f"{c.folds_rescored}/{folds}"]
        for c in sorted(result.classes, key=lambda c: -c.gain)
    ]  # fmt: skip
    print_table(["class", "AP before", "after", "gain (95%)", "by context", "folds rescored"], rows)
    say()
    say(
        f"mAP at IoU {iou:g}: {mean.ap_before:.2f} before, {mean.ap_after:.2f} after, "
        f"{_gain(mean.gain, mean.low, mean.high)}."
    )
    if result.coco_ap_before is not None:
        before, after = result.coco_ap_before, result.coco_ap_after
        say(f"mAP at IoU 0.50:0.95: {before:.2f} before, {after:.2f} after.")
    context = _gain(mean.context_gain, mean.context_low, mean.context_high)
    say(f"Due to context, beyond score and geometry: {context}.")


def _gain(value: float, low: float, high: float) -> str:
    return f"{value:+z.2f} ({low:+z.2f} to {high:+z.2f})"
