"""`visctx bound`: what context could add to a detector."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visctx.cli import bound_options as shared
from visctx.cli.options import Force, Json
from visctx.cli.output import print_json, print_table, say
from visctx.errors import InputError

if TYPE_CHECKING:
    from visctx.bounds import BoundResult, Finding

logger = logging.getLogger(__name__)
app = typer.Typer()

ContextSource = StrEnum("ContextSource", ["truth", "detections"])
_PERMUTATIONS = (
    "Shuffles that measure chance; 0 skips the test.  [default: 99, and more for undecided classes]"
)


@app.command()
@shared.with_inputs
def bound(
    inputs: shared.Inputs,
    iou: Annotated[
        list[str] | None,
        shared.option("IoU thresholds.  [default: 0.5; with --out, 0.75 as well]", "X[,X...]"),
    ] = None,
    permutations: Annotated[int | None, typer.Option(min=0, help=_PERMUTATIONS)] = None,
    context: Annotated[
        list[str] | None,
        shared.option("Quantities to bound, not relations. Repeatable.", "CSV|size|aspect"),
    ] = None,
    context_from: Annotated[
        ContextSource, typer.Option(help="Whose boxes are the surrounding objects.")
    ] = ContextSource.truth,
    bins: Annotated[int, typer.Option(min=1, max=100, help="Confidence bins.")] = 10,
    context_bins: Annotated[
        int, typer.Option(min=2, max=20, help="Cells into which a quantity splits each bin.")
    ] = 2,
    out: Annotated[Path | None, typer.Option(help="Folder for a page, figures and tables.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Bound what context could add to a detector, class by class, against chance."""
    from visctx.bounds import context_bound

    thresholds = _thresholds(iou) if iou else [0.5, 0.75] if out else [0.5]
    arguments = inputs.read()
    if out:
        from visctx.report.bound_report import claim, write_bound_report

        claim(out, [*inputs.paths, *map(Path, context or ())], force=force)
    result = context_bound(
        **arguments,
        iou=thresholds,
        permutations=permutations,
        bins=bins,
        context=context,
        context_bins=context_bins,
        context_from=shared.value_of(context_from),
        diagnose=out is not None,
    )
    if out:
        logger.info("The report is %s.", write_bound_report(result, out))
    if as_json:
        print_json(result.to_dict())
    else:
        _print(result)


def _thresholds(given: list[str]) -> list[float]:
    try:
        return [float(word) for text in given for word in text.split(",")]
    except ValueError:
        raise InputError(f"--iou is {' '.join(given)}. Give numbers such as 0.5,0.75.") from None


def _print(result: "BoundResult") -> None:
    settings = result.settings
    tested, two_searches = settings["permutations"] > 0, not settings["context"]

    def gain(finding: "Finding") -> str:
        return f"{finding.gain:+z.2f}" + ("*" if finding.is_significant else " ")

    header = ["class", "objects", "AP", "gain ", "chance", "q"]
    header += ["others "] * two_searches + ["best context"]
    rows = []
    for row in result.ranked:
        best = row.best
        test = [f"{best.chance:.2f}", f"{best.q_value:.2f}"] if tested else [None, None]
        second = [gain(row.other_classes)] * two_searches
        words = best.in_words and best.in_words + " (own class)" * best.own_class
        rows.append([row.name, row.positives, row.ap, gain(best), *test, *second, words])
    print_table(header, rows, left=(0, len(header) - 1))
    say()
    for level in (result, *result.other_ious):
        line = f"IoU {level.iou:g}: mAP {level.map:.2f}; mean gain {_mean_gain(level)}"
        others = f"; other classes {_mean_gain(level, other_classes=True)}" * two_searches
        say(f"{line}{others}.")
    rule = f"Matched by the {settings['rule'].upper()} rule."
    if result.map_50_95 is not None:
        rule += f" mAP at IoU 0.50:0.95 is {result.map_50_95:.2f}."
    if result.map_11_point is not None:
        rule += f" The 11-point mAP, as papers on VOC2007 print it, is {result.map_11_point:.2f}."
    say(rule)
    lost = ", ".join(f"{own.name} {own.ap_lost:.1f}" for own in result.error_types)
    say(f"AP lost at IoU {result.iou:g}: {lost}.")
    if real := result.rescoring:
        interval = f"{real.low:+z.2f} to {real.high:+z.2f}"
        say(f"Rescoring gains {real.gain:+z.2f} AP ({interval}) at IoU {real.iou}.")
    if tested:
        say("gain: bin-AP that the best context adds beyond chance; * is significant (q <= 0.05).")
    else:
        say("gain: bin-AP that the best context adds. Much is chance, which was not measured.")
    if two_searches:
        say("others: the same without the detection's own class, which can give the answer away.")
    say("Each is the limit for one searched context, in bin-AP. Rescoring can gain less or more.")


def _mean_gain(result: "BoundResult", *, other_classes: bool = False) -> str:
    mean, count = result.summary(other_classes=other_classes), len(result.classes)
    if mean["chance"] is None:
        return f"{mean['search_gain']:+z.2f}"
    return f"{mean['gain_beyond_chance']:+z.2f}, {mean['passing']} of {count} significant"
