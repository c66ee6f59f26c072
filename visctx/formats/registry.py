"""The table of annotation formats.

To add a format, write a module with its reader and give it a row in `FORMATS`. The row also
states the facts that joining and the rules need, so no package above `formats` compares the names
of formats. Within `formats`, a name is compared only for a quirk of that one format.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from visctx.annotations.boxes import Boxes
from visctx.formats import coco, csv_boxes, cvat, labelme, lines, megadetector, text, voc
from visctx.formats.request import ReadRequest

#: The format of an imported table whose images come from cameras at fixed places.
CAMERA_TRAPS = "camera-traps"


@dataclass(frozen=True, kw_only=True)
class Format:
    """How to recognise, read and rewrite a format, and what its files imply.

    The defaults suit a text file with one box per line.
    """

    #: A lone file is recognised by its suffix, or else by its first byte.
    suffixes: tuple[str, ...] = ()
    first_bytes: tuple[bytes, ...] = ()
    #: Tells a file from those of another format with the same suffix and first byte.
    confirm: Callable[[Path], bool] = lambda _: True
    #: Returns this format's files in a folder, or an empty list.
    find_files: Callable[[ReadRequest], list[Path]] | None = None
    read: Callable[[Sequence[Path], ReadRequest], Boxes] = text.read_text_boxes
    #: Returns a file's text with new scores, which are given by line or entry.
    with_scores: Callable[[Path, Mapping[int, float], Boxes], str] = lines.with_scores

    #: The key in `visctx.metrics.rules.RULES` by which such ground truth is scored.
    default_rule: str = "voc"
    #: Classes, in lower case, whose boxes are regions in which false positives are ignored.
    region_classes: tuple[str, ...] = ()
    #: Classes that count as objects only if the detector reports them.
    regions_unless_detected: tuple[str, ...] = ()
    dropped_unless_detected: tuple[str, ...] = ()

    #: Whether one table holds all images. It may give ids for names, and has no lists of splits.
    single_table: bool = False
    #: Whether each image has a file, so that two files for one image are a mistake.
    file_per_image: bool = False
    #: Whether a detector must write a file even for an image in which it finds nothing.
    file_even_if_empty: bool = False
    #: Whether all images of a place share a background, so that places come before sequences
    #: as groups.
    fixed_cameras: bool = False


#: A folder has the first format that finds files in it. "yolo", "kitti" and "voc-results" are
#: found as "text", and its reader tells them apart.
FORMATS = {
    "voc": Format(
        suffixes=(".xml",),
        first_bytes=(b"<",),
        confirm=lambda file: not cvat.is_export(file),
        find_files=voc.find_files,
        read=voc.read_voc,
    ),
    "text": Format(find_files=lines.find_files, file_per_image=True),
    "yolo": Format(default_rule="coco", file_per_image=True),
    "kitti": Format(
        default_rule="kitti",
        region_classes=("dontcare",),
        regions_unless_detected=("van",),
        dropped_unless_detected=("truck", "tram", "misc", "person_sitting"),
        file_per_image=True,
        file_even_if_empty=True,
    ),
    "voc-results": Format(),
    megadetector.FORMAT: Format(
        suffixes=(".json",),
        first_bytes=(b"{",),
        confirm=megadetector.is_output,
        read=megadetector.read_megadetector,
        with_scores=megadetector.with_scores,
    ),
    "coco": Format(
        suffixes=(".json",),
        first_bytes=(b"{", b"["),
        confirm=lambda file: not labelme.is_annotation(file),
        find_files=coco.find_files,
        read=coco.read_coco,
        with_scores=coco.with_scores,
        default_rule="coco",
        single_table=True,
    ),
    cvat.FORMAT: Format(
        suffixes=(".xml",),
        first_bytes=(b"<",),
        confirm=cvat.is_export,
        find_files=cvat.find_files,
        read=cvat.read_cvat,
        default_rule="coco",
        single_table=True,
    ),
    labelme.FORMAT: Format(
        suffixes=(".json",),
        first_bytes=(b"{",),
        confirm=labelme.is_annotation,
        find_files=labelme.find_files,
        read=labelme.read_labelme,
        default_rule="coco",
    ),
    "csv": Format(
        suffixes=(".csv", ".tsv"),
        read=csv_boxes.read_csv_boxes,
        with_scores=csv_boxes.with_scores,
        single_table=True,
    ),
    "arrays": Format(single_table=True),
    CAMERA_TRAPS: Format(single_table=True, fixed_cameras=True),
}


def format_of(boxes: Boxes) -> Format:
    """Return the facts about the format that `boxes` came from."""
    return FORMATS.get(boxes.format, Format())


def default_rule(truth: Boxes) -> str:
    """Return the rule of the benchmark that such ground truth comes from."""
    return "lvis" if truth.absent_classes is not None else format_of(truth).default_rule
