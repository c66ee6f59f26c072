"""A dataset from labelled images in any of the supported layouts."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from visctx import progress
from visctx.annotations.boxes import Boxes
from visctx.annotations.splits import STUDY_SPLITS, TEST, TRAIN
from visctx.datasets.crowds import CROWDS, to_entries
from visctx.datasets.dataset import Dataset, intensity_range_of
from visctx.datasets.design import check_study
from visctx.datasets.importing import splits
from visctx.datasets.importing.groups import group_imported_images
from visctx.datasets.manifest import MANIFEST, relative_path, to_manifest
from visctx.datasets.samples import check_size
from visctx.datasets.windows import check_framing
from visctx.errors import InputError, and_more, some
from visctx.formats.image_files import files_of, visible_boxes
from visctx.formats.images import file_digest, read_header
from visctx.formats.labelled_images import read_labelled_images
from visctx.storage.atomic import check_folder, claim_folder, refuse_overwriting

logger = logging.getLogger(__name__)

TEST_FRACTION = 0.2
EMBEDDED = "embedded-images"  # a dataset's folder for images that only LabelMe files held


def import_dataset(
    source: Path | str,
    folder: Path | str,
    *,
    images: Path | str | None = None,
    boxes: Path | str | None = None,
    min_confidence: float | None = None,
    groups: Path | str | None = None,
    masks: Path | str | None = None,
    pattern: str | None = None,
    uniform: Sequence[str] | None = None,
    framing: str | None = None,
    boxes_on: str | None = None,
    test_fraction: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Dataset:
    """Write a dataset that refers to the images of `source`, and return it.

    Parameters
    ----------
    source
        A folder per class (also under ``train`` and ``test``), COCO JSON, a VOC or YOLO folder,
        a data.yaml, LabelMe or CVAT files, a CSV manifest, COCO Camera Traps or MegaDetector's
        output. Further columns of a CSV file, and further fields of COCO's images, are kept.
    folder
        Where the dataset is written: a new or empty folder, or an earlier dataset.
    images
        Where the images are, if not beside the annotations.
    boxes
        MegaDetector's output for the images that `source` labels. Each animal's box takes the
        label of its image.
    min_confidence
        The least confidence of MegaDetector's boxes; by default, what its file recommends.
    groups
        A group never straddles a split or a fold. By default, groups are found: videos, places
        and subfolders that the source names, and copies of one image. A CSV of `image` and
        `group`, or the name of a column, replaces the named ones. "none" joins only identical
        files.
    masks
        A folder of mask images, laid out like the folder `source`.
    pattern
        Reads the labels from file names, as in ``{class}-i{item}-b{background}-{view}.png``.
    uniform
        The backgrounds that are flat colours, if the rows have items and backgrounds.
    framing : {"native", "box", "whole"}, optional
        How windows are cut. The default is ``box`` for objects with boxes, ``native`` for a study
        of items and backgrounds, and else ``whole``.
    boxes_on : {"stored", "upright"}, optional
        Where boxes were drawn, if the annotations give an image's size before its EXIF rotation.
    test_fraction
        By default the source's own split is kept, and without one a fifth is held out.
    seed
        Decides a random split.
    jobs
        CPU cores that search for copies; all by default.

    Examples
    --------
    >>> import visctx
    >>> size = {"classes": 2, "items": 2, "backgrounds": 4, "views": 1}
    >>> _ = visctx.render_dataset("drawn", write_images=True, **size)  # a folder per class
    >>> dataset = visctx.import_dataset("drawn/images/v1-seed0", "set", test_fraction=0.25)
    >>> dataset.classes, dataset.splits
    (['car', 'plane'], {'train': 12, 'test': 4})
    """
    source, folder = Path(source), Path(folder)
    for given in (source, images, masks, boxes):
        if given and not Path(given).exists():
            raise InputError(f"{given} does not exist. Check the path.")
    refuse_overwriting(folder / MANIFEST, [source, Path(groups) if groups else None])
    refuse_overwriting(folder / CROWDS, [source])
    check_folder(folder, "dataset")
    detections = Path(boxes) if boxes else None
    objects, crowds = read_labelled_images(
        source,
        images=Path(images) if images else None,
        masks=Path(masks) if masks else None,
        pattern=pattern,
        own_split=test_fraction is None,
        boxes_on=boxes_on,
        detections=detections,
        min_confidence=min_confidence,
        make_image_folder=lambda: _embedded_folder(folder),
    )
    objects = _with_sizes_and_digests(objects)
    objects = objects if objects.whole_images else visible_boxes(objects)
    if "item" in objects.columns:  # items are counted within their class
        objects = objects.with_columns(item=objects.labels + "/" + objects.columns["item"])

    own_splits = set(objects.columns.get("split", ())) if test_fraction is None else set()
    crossed = {"item", "background"} <= set(objects.columns) and test_fraction is None
    is_study = crossed and own_splits <= set(STUDY_SPLITS)
    objects, grouping = group_imported_images(
        objects, groups, source=source, is_study=is_study, jobs=jobs
    )
    if is_study:
        objects = objects.with_columns(background_kind=splits.background_kinds(objects, uniform))
        objects = (
            objects if own_splits else objects.with_columns(split=splits.study_split(objects, seed))
        )
        check_study(objects)
        objects = _without_copies_of_training(objects)
    else:
        if own_splits - {TRAIN}:
            split = splits.given_split(objects)
        else:
            test_fraction = TEST_FRACTION if test_fraction is None else test_fraction
            split = splits.random_split(objects, test_fraction, seed)
        objects = objects.with_columns(split=split)
        _note_absent_classes(objects, test_fraction)

    default_framing = "box" if not objects.whole_images else "native" if is_study else "whole"
    framing = check_framing(framing or default_framing)
    claim_folder(folder, "dataset")
    table, outlines = to_manifest(objects, folder)
    if not is_study:
        table = table.drop(columns="background_kind", errors="ignore")
    regions = to_entries(crowds, objects, folder) if crowds else []
    recipe = {
        "kind": "imported",
        "source": relative_path(source.resolve(), folder),
        "pattern": pattern,
        "boxes": detections and relative_path(detections.resolve(), folder),
        "min_confidence": min_confidence,
        "test_fraction": test_fraction,
        "seed": seed,
        "groups": grouping.to_dict(),
        "crowds": len(regions),
        "intensity_range": intensity_range_of(files_of(objects), objects.columns["split"]),
    }
    return Dataset(folder, table, framing, recipe).save(outlines, regions)


def _embedded_folder(folder: Path) -> Path:
    claim_folder(folder, "dataset")
    return folder / EMBEDDED


def _with_sizes_and_digests(boxes: Boxes) -> Boxes:
    """Set `image_sizes` and the column `digest` from the files. Report all bad files at once."""
    files = files_of(boxes)
    distinct, digests, sizes, problems = list(dict.fromkeys(files)), {}, {}, []
    with progress.task("Checking images", len(distinct) if len(distinct) > 2000 else 0) as advance:
        for file in distinct:
            try:
                sizes[file], digests[file] = read_header(file)[:2], file_digest(file)
                check_size(str(file), *sizes[file])
            except InputError as error:
                problems.append(error)
            advance(1)
    if problems:
        raise and_more(problems, "images")
    boxes = boxes.in_pixels([sizes[file] for file in boxes.image_files if file])
    return boxes.with_columns(digest=[digests[file] for file in files])


def _without_copies_of_training(boxes: Boxes) -> Boxes:
    training, digests = boxes.columns["split"] == TRAIN, boxes.columns["digest"].astype(str)
    if (copies := np.isin(digests, digests[training]) & ~training).any():
        logger.warning(
            "Test images that repeat a training image are left out: "
            f"{some(files_of(boxes.select(copies)), 3)}."
        )
    return boxes.select(~copies)


def _note_absent_classes(boxes: Boxes, test_fraction: float | None) -> None:
    labels = boxes.labels
    for split in (TRAIN, TEST) if test_fraction not in (0, 1) else ():
        if absent := sorted(set(labels) - set(labels[boxes.columns["split"] == split])):
            logger.warning(
                f"The split '{split}' has no rows of {some(absent)}. A class needs at least two "
                "images or groups to be both learned and tested."
            )
