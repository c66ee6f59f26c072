"""An audit's result in a few plain sentences."""

from typing import Any

from visctx.errors import some


def findings(summary: dict[str, Any]) -> list[str]:
    accuracy = {row["name"]: row for row in summary["conditions"]}
    gain, gap = summary["context_gain"], summary["background_gap"]
    original, alone = accuracy["original"], accuracy["object-only"]
    sentences = [_verdict(summary, original)]
    sentences.append(
        f"It is right on {original['accuracy']:.1f}% of the objects, averaged over classes, and on "
        f"{alone['accuracy']:.1f}% when all but the object is grey: a context gain of "
        f"{_points(gain)}."
    )
    if gap["rows"]:
        same, other = (accuracy[f"{kind}-background"]["accuracy"] for kind in ("same", "other"))
        sentences.append(
            f"Pasted on a background of their own class, {same:.1f}% are right, and on one of "
            f"another class {other:.1f}%: a background gap of {_points(gap)}."
        )
    context, of_boxes = accuracy["context-only"]["accuracy"], summary["box_alone"]
    sentences.append(
        f"With the object hidden, it still names {context:.1f}%, where chance is "
        f"{summary['chance']:.1f}%"
        + ("." if of_boxes is None else f" and the box's size and place give {of_boxes:.1f}%.")
    )
    if answer := summary["only_answer_without_object"]:
        sentences.append(
            f"It then answers {answer} for nearly all. The grey hole itself may look like that "
            "class, so this figure does not show that the context is uninformative."
        )
    leaning = [row for row in summary["classes"] if row["background_gap"]["significant"]]
    leaning.sort(key=lambda row: -row["background_gap"]["value"])
    if names := [row["name"] for row in leaning if row["background_gap"]["value"] > 0]:
        sentences.append(f"The gap is significant for {some(names)}.")
    return sentences


def _verdict(summary: dict[str, Any], original: dict[str, Any]) -> str:
    gain, gap = summary["context_gain"], summary["background_gap"]
    if original["low"] <= summary["chance"] and not summary["model"].get("detector"):
        return (
            "The model is not shown to beat chance on the unchanged images, so the contrasts say "
            "little. Check its classes and their order, or audit more objects."
        )
    if gap["rows"] and gap["low"] > 0:
        return "The model leans on the background: it does worse on those of other classes."
    if gain["low"] > 0:
        return (
            "The model does worse without its context, but is not shown to read the class from it. "
            "A grey surround may only be unfamiliar to it."
        )
    return "This audit does not show that the model leans on context."


def _points(contrast: dict[str, Any]) -> str:
    return "{value:z.1f} points (95% interval {low:z.1f} to {high:z.1f})".format(**contrast)
