"""Joining ground truth and detections, so that both refer to the same images and classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError
from visctx.formats import notices
from visctx.formats.frames import Columns, FrameIndex
from visctx.formats.joining import coverage, misreads, synonyms
from visctx.formats.joining.classes import ClassMap, report_classes, same_classes, split_off_regions
from visctx.formats.joining.geometry import same_shapes, same_units, with_evident_units
from visctx.formats.joining.groups import Groups, group_scored_images
from visctx.formats.joining.images import images_of_detections
from visctx.formats.names import name_order
from visctx.formats.reading import read_detections, read_truth
from visctx.formats.registry import FORMATS, format_of
from visctx.formats.sizes import Sizes, with_sizes

Source = Boxes | str | Path

UNSCORED = -2  # in place of an image's index: it belongs to a split that is not scored


@dataclass(frozen=True, eq=False)
class ImageFinder:
    """Maps names to the indices of scored images, with -1 for an unknown image, or `UNSCORED`."""

    index: FrameIndex  # of all images
    kept: np.ndarray  # a mask of the scored ones

    def __call__(self, names: Sequence[str], columns: Columns | None = None) -> np.ndarray:
        return _renumbering(self.kept)[self.index.find_all(names, columns)]


@dataclass(frozen=True, kw_only=True, eq=False)
class Joined:
    """Ground truth and detections in the same units, with the same images and classes.

    Images and classes are in name order, and `image_groups` are numbered from 0.

    Attributes
    ----------
    truth : Boxes
        Objects and crowds.
    detections, as_read : Boxes
        The same rows in file order: joined to the ground truth, and as the reader gave them.
    regions : Boxes
        Areas in which a false positive of any class is ignored, such as KITTI's `DontCare`.
    annotated : Boxes
        All ground truth: `truth`, `regions` and the classes that are dropped.
    reported : bool array of shape (n_images,)
        The images that the detections list, if only by an empty file.
    split : str or None
        The caller's choice of images.
    whole_split : str
        The value of ``--split`` that scores all of these images.
    """

    truth: Boxes
    detections: Boxes
    as_read: Boxes
    regions: Boxes
    annotated: Boxes
    reported: np.ndarray
    find_images: ImageFinder
    split: str | None
    whole_split: str
    class_map: dict[str, str]

    @property
    def settings(self) -> dict[str, Any]:
        """What a result records about its input."""
        return {
            "truth": self.truth.origin,
            "detections": self.detections.origin,
            "formats": [self.truth.format, self.detections.format],
            "images": len(self.truth.image_names),
            "split": self.split,
            "class_map": self.class_map or None,
            "oriented": self.truth.oriented,
            "groups": None if self.truth.image_groups is None else int(self.units.max()) + 1,
        }

    @property
    def units(self) -> np.ndarray:
        """Each image's independent unit: its group, or the image itself if there are no groups."""
        groups = self.truth.image_groups
        return np.arange(len(self.truth.image_names)) if groups is None else groups

    @cached_property
    def id_rank(self) -> np.ndarray:
        """Each image's rank by COCO id, or else by the id that a converter would give it."""
        return np.argsort(name_order(self.truth.image_ids or _stand_in_ids(self.truth.image_names)))

    @cached_property
    def label_of_read_class(self) -> np.ndarray:
        """The joined label of each class of `as_read`, or -1 for one that is never detected."""
        label = np.full(len(self.as_read.class_names), -1)
        label[self.as_read.label] = self.detections.label
        return label

    @cached_property
    def objects(self) -> Boxes:
        """The ground-truth boxes that a detector must find."""
        return self.truth.select(~self.truth.difficult & ~self.truth.crowd)

    @cached_property
    def positives(self) -> np.ndarray:
        """The number of `objects` in each class."""
        return np.bincount(self.objects.label, minlength=len(self.truth.class_names))


def join(
    truth: Source,
    detections: Source,
    *,
    images: str | Path | None = None,
    sizes: Sizes | None = None,
    groups: Groups | None = None,
    split: str | Path | None = None,
    class_map: ClassMap | None = None,
    special_classes_of: str | None = None,
    needs_groups: bool = True,
    jobs: int | None = None,
) -> Joined:
    """Read and join both sides. Anything that would make the figures wrong is refused here.

    `special_classes_of` names the format whose regions and dropped classes apply, if that is not
    the ground truth's own. Without `needs_groups`, none are searched. The other arguments are
    those of `context_bound`.
    """
    if not isinstance(truth, Boxes):
        truth = read_truth(truth)
    if not isinstance(detections, Boxes):
        detections = read_detections(
            detections, classes=truth.class_names, keypoints=truth.keypoints
        )
    notices.keep([*truth.notices, *detections.notices])
    truth.check_sizes()
    truth, as_read = with_evident_units(truth, detections)
    truth = with_sizes(truth, images=images, sizes=sizes)
    # Sorted images make random draws independent of the format that listed them.
    truth = truth.with_images(name_order(truth.image_names))
    index = FrameIndex(truth)
    kept, image = _scored_images(truth, as_read, index, split)
    whole_split = coverage.option_for(truth, kept) if split is None else str(split)
    truth, find_images = truth.only_images(kept), ImageFinder(index, kept)
    truth = _with_columns_of(as_read, truth, image)
    truth, detections = same_shapes(*same_units(truth, as_read, image))
    if needs_groups or groups is not None or truth.image_groups is not None:
        truth = group_scored_images(truth, detections, groups, find_images, jobs)

    renamed = {str(old): str(new) for old, new in (class_map or {}).items()}
    listed = {*truth.class_names, *renamed.values()}
    annotated, detections = same_classes(truth, detections, as_read=as_read, class_map=renamed)
    facts = FORMATS[special_classes_of] if special_classes_of else format_of(truth)
    truth, regions = split_off_regions(annotated, detections, facts)
    misreads.check_columns(annotated, detections, as_read)
    # Shifted numbers look like synonyms too, and have a likelier cause.
    numbered = as_read.class_ids is not None and not renamed
    if numbered and as_read.class_ids == as_read.class_names:
        misreads.check_numbering(annotated, detections)
    unknown = [k for k, name in enumerate(truth.class_names) if name not in listed]
    synonyms.check(truth, detections, unknown, settled=bool(renamed))
    if numbered and as_read.class_ids != as_read.class_names:
        misreads.check_numbering(annotated, detections)
    if (truth.difficult | truth.crowd).all():
        raise InputError(f"{truth.origin}: the ground truth has no objects, so nothing to score.")
    report_classes(truth, detections)
    return Joined(
        truth=truth,
        detections=detections,
        as_read=as_read,
        regions=regions,
        annotated=annotated,
        reported=np.isin(np.arange(len(truth.image_names)), image),
        find_images=find_images,
        split=None if split is None else str(split),
        whole_split=whole_split,
        class_map=renamed,
    )


def _scored_images(
    truth: Boxes, detections: Boxes, index: FrameIndex, split: str | Path | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the images to score, and the detections' images as indices among those."""
    if split is not None and split != coverage.DETECTED:
        kept = coverage.named_images(truth, index, split)
        try:
            return kept, images_of_detections(truth.only_images(kept), detections)
        except InputError:
            images_of_detections(truth, detections)  # this raises if the split is not the cause
            raise InputError(
                f"{detections.origin} has results for images that --split {split} leaves out. "
                "--split names all images that the detector ran on. To score a part, remove the "
                "others' results."
            ) from None
    image = images_of_detections(truth, detections)
    reported = np.isin(np.arange(len(truth.image_names)), image)
    if split is None:
        kept = coverage.covered_images(truth, reported)
    elif reported.any():
        kept = reported
        notices.note(
            f"Only the {kept.sum():,} of {len(kept):,} images that have results are scored. "
            "Objects in an image where the detector found nothing do not count as missed."
        )
    else:
        raise InputError(f"{detections.origin} has no results, so --split {split} leaves no image.")
    return kept, _renumbering(kept)[image]


def _with_columns_of(detections: Boxes, truth: Boxes, image: np.ndarray) -> Boxes:
    """Add the `image_columns` that only the detections have, such as each image's video."""
    columns = dict(truth.image_columns)
    for name, values in detections.image_columns.items():
        if name not in columns:
            columns[name] = np.full(len(truth.image_names), "", dtype=object)
            columns[name][image[image >= 0]] = values[image >= 0]
    return replace(truth, image_columns=columns)


def _stand_in_ids(names: Sequence[str]) -> Sequence[str]:
    """Converters make an image's id from its file's name, so folders count only if they must."""
    files = [name.rpartition("/")[2] for name in names]
    return files if len(set(files)) == len(files) else names


def _renumbering(kept: np.ndarray) -> np.ndarray:
    """Return each image's index among the `kept` ones. A last entry maps -1 to itself."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, UNSCORED), -1)
