"""Joining ground truth and detections, so that both refer to the same images and classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import Boxes, number
from visctx.errors import InputError, some
from visctx.formats.joining import coverage, misreads
from visctx.formats.joining.classes import report_classes, same_classes, split_off_regions
from visctx.formats.names import ImageIndex, name_order
from visctx.formats.reading import read_detections, read_truth
from visctx.formats.registry import format_of
from visctx.formats.sizes import Sizes, with_sizes
from visctx.formats.tables import read_groups

Source = Boxes | str | Path
Groups = Mapping[str, object] | str | Path
ImageFinder = Callable[[Sequence[str]], np.ndarray]

UNSCORED = -2  # in place of an image's index: it belongs to a split that is not scored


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
    find_images : function
        Maps names to image indices, with -1 for an unknown image, or `UNSCORED`.
    """

    truth: Boxes
    detections: Boxes
    as_read: Boxes
    regions: Boxes
    find_images: ImageFinder
    split: str | None

    @property
    def settings(self) -> dict[str, Any]:
        """What a result records about its input."""
        return {
            "truth": self.truth.origin,
            "detections": self.detections.origin,
            "formats": [self.truth.format, self.detections.format],
            "images": len(self.truth.image_names),
            "split": self.split,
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
) -> Joined:
    """Read and join both sides. Anything that would make the figures wrong is refused here."""
    if not isinstance(truth, Boxes):
        truth = read_truth(truth)
    if not isinstance(detections, Boxes):
        detections = read_detections(
            detections, classes=truth.class_names, keypoints=truth.keypoints
        )
    truth.check_sizes()
    as_read = detections
    truth = with_sizes(truth, images=images, sizes=sizes)
    # Sorted images make random draws independent of the format that listed them.
    truth = truth.with_images(name_order(truth.image_names))
    index = ImageIndex(truth.image_names, truth.image_ids)
    if split is None:
        image = _find_images(truth, detections, index)
        kept = coverage.covered_images(truth, detections, image)
        truth, image = truth.only_images(kept), _renumbering(kept)[image]
    else:
        kept = coverage.named_images(truth, index, split)
        truth = truth.only_images(kept)
        image = _find_images(truth, detections, ImageIndex(truth.image_names, truth.image_ids))

    def find_images(names: Sequence[str]) -> np.ndarray:
        return _renumbering(kept)[np.array(index.find_all(names), dtype=np.int64)]

    truth = _with_numbered_groups(truth, groups, find_images)
    truth, detections = _same_units(truth, detections, image)
    truth, detections = same_classes(truth, detections)
    misreads.check(truth, detections, numbered=as_read.class_ids is not None)
    truth, regions = split_off_regions(truth, detections)
    if (truth.difficult | truth.crowd).all():
        raise InputError(f"{truth.origin}: the ground truth has no objects, so nothing to score.")
    coverage.warn_of_images_without_detections(truth, detections)
    report_classes(truth, detections)
    return Joined(
        truth=truth,
        detections=detections,
        as_read=as_read,
        regions=regions,
        find_images=find_images,
        split=None if split is None else str(split),
    )


def _stand_in_ids(names: Sequence[str]) -> Sequence[str]:
    """Converters make an image's id from its file's name, so folders count only if they must."""
    files = [name.rpartition("/")[2] for name in names]
    return files if len(set(files)) == len(files) else names


def _renumbering(kept: np.ndarray) -> np.ndarray:
    """Return each image's index among the `kept` ones. A last entry maps -1 to itself."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, UNSCORED), -1)


def _find_images(truth: Boxes, detections: Boxes, index: ImageIndex) -> np.ndarray:
    """Return the ground truth's index of each image that the detections name, or -1 if unused."""
    names, ids = detections.image_names, detections.image_ids
    used = np.bincount(detections.image, minlength=len(names))
    if ids and truth.image_ids == truth.image_names:
        names = ids
    # COCO results have only ids, unless they come with file names. Other formats have only names.
    by_id = format_of(detections).single_table and ids in (None, names)
    found = np.array(index.find_all(names, ids_first=by_id), dtype=np.int64)
    unknown = np.flatnonzero((found < 0) & (used > 0))
    if len(unknown):
        known = truth.image_ids if truth.image_ids and ids == names else truth.image_names
        hint = "" if truth.image_ids else "; if they have no label file, add --images or --sizes"
        raise InputError(
            f"{detections.place(int(np.isin(detections.image, unknown).argmax()))}: "
            f"{used[unknown].sum():,} of {len(detections):,} detections lie on images that the "
            f"ground truth does not list: {some(names[i] for i in unknown)}. It has {some(known)}. "
            f"Check that both are the same split{hint}."
        )
    if format_of(detections).file_per_image:
        twice = np.flatnonzero(np.bincount(found[used > 0]) > 1)
        if len(twice):
            raise InputError(
                f"{detections.origin}: {some(names[i] for i in np.flatnonzero(found == twice[0]))} "
                "are results for the same image. Give one detector's folder."
            )
    return found


def _same_units(truth: Boxes, detections: Boxes, image: np.ndarray) -> tuple[Boxes, Boxes]:
    """Put the detections on the ground truth's images, and both in pixels where sizes allow."""
    sizes = truth.image_sizes.copy()
    from_detections = (image >= 0) & np.isnan(sizes[image, 0]) if len(sizes) else image >= 0
    sizes[image[from_detections]] = detections.image_sizes[from_detections]
    truth = replace(truth, image_sizes=sizes)
    detections = detections.on_images_of(truth, image)
    relative = [boxes for boxes in (truth, detections) if boxes.relative and len(boxes)]
    unsized = np.unique([i for b in relative for i in b.image[np.isnan(sizes[b.image, 0])]])
    if not len(unsized):
        return truth.in_pixels(), detections.in_pixels()
    if any(len(boxes) and not boxes.relative for boxes in (truth, detections)):
        raise InputError(
            f"{relative[0].origin} has boxes relative to the image, the other side has pixels, and "
            f"the size of {some(truth.image_names[i] for i in unsized)} is unknown. "
            "Give --images or --sizes."
        )
    return replace(truth, relative=True), replace(detections, relative=True)


def _with_numbered_groups(truth: Boxes, groups: Groups | None, find_images: ImageFinder) -> Boxes:
    """Number `groups`, or else the table's own `image_groups`, in the order of the images."""
    named = None if truth.image_groups is None else truth.image_groups.tolist()
    if groups is not None:
        listed = groups if isinstance(groups, Mapping) else read_groups(Path(groups))
        images = find_images([str(name) for name in listed]).tolist()
        by_image = dict(zip(images, map(str, listed.values()), strict=True))
        named = [by_image.get(image) for image in range(len(truth.image_names))]
    if named is None:
        return truth
    origin = groups if isinstance(groups, str | Path) else "groups"
    if missing := [truth.image_names[i] for i, group in enumerate(named) if group is None]:
        raise InputError(f"{origin} gives no group for {some(missing)}. List every image.")
    numbers, distinct = number(named)
    if len(distinct) < 2:
        raise InputError(f"{origin} puts every image in one group. At least two are needed.")
    return replace(truth, image_groups=numbers)
