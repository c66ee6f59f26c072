"""Joining truth and detections by image name and class name."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from visctx.annotations.boxes import Boxes, number
from visctx.errors import InputError, some
from visctx.formats.joining import coverage, misreads
from visctx.formats.joining.classes import same_classes
from visctx.formats.names import ImageIndex, class_key, name_order
from visctx.formats.reading import read_detections, read_truth
from visctx.formats.sizes import Sizes, with_sizes
from visctx.formats.tables import read_groups

logger = logging.getLogger(__name__)

Rule = Literal["coco", "voc"]
Source = Boxes | str | Path
Groups = Mapping[str, object] | str | Path
ImageFinder = Callable[[Sequence[str]], np.ndarray]

UNSCORED = -2
_KITTI_UNSCORED = ("truck", "tram", "misc", "person_sitting")


@dataclass(frozen=True, kw_only=True, eq=False)
class Pair:
    """Truth and detections in the same units, over the same images and classes, in name order.

    Attributes
    ----------
    truth : Boxes
        Objects and crowds.
    detections, as_read : Boxes
        The same rows in file order: joined to the truth, and as the reader gave them.
    regions : Boxes
        KITTI's areas in which a stray detection of any class is excused.
    tie_rank : int array of shape (n_images,)
        The order in which the COCO rule takes equal scores from different images.
    group : int array of shape (n_images,), or None
    find_images : function
        From names to image indices: -1 for an unknown image, and UNSCORED for one of another split.
    """

    truth: Boxes
    detections: Boxes
    as_read: Boxes
    regions: Boxes
    rule: Rule
    tie_rank: np.ndarray
    group: np.ndarray | None
    find_images: ImageFinder
    split: str | None

    @property
    def pad(self) -> float:
        return 1.0 if self.rule == "voc" and not self.truth.relative else 0.0

    @property
    def settings(self) -> dict[str, Any]:
        """What a result records about its input."""
        return {
            "truth": self.truth.origin,
            "detections": self.detections.origin,
            "formats": [self.truth.format, self.detections.format],
            "images": len(self.truth.image_names),
            "split": self.split,
            "groups": None if self.group is None else int(self.group.max()) + 1,
            "rule": self.rule,
        }

    @cached_property
    def class_of_read(self) -> np.ndarray:
        """The joined class of each class of `as_read`, or -1 for one that is never detected."""
        label = np.full(len(self.as_read.class_names), -1)
        label[self.as_read.label] = self.detections.label
        return label

    @cached_property
    def objects(self) -> Boxes:
        """The true boxes that a detector must find."""
        return self.truth.select(~self.truth.difficult & ~self.truth.crowd)

    @cached_property
    def positives(self) -> np.ndarray:
        return np.bincount(self.objects.label, minlength=len(self.truth.class_names))


def pair_up(
    truth: Source,
    detections: Source,
    *,
    rule: Rule | None = None,
    images: str | Path | None = None,
    sizes: Sizes | None = None,
    groups: Groups | None = None,
    split: str | Path | None = None,
) -> Pair:
    """Read and join both sides. Anything that would make the figures wrong is refused here."""
    if rule not in (None, "coco", "voc"):
        raise InputError(f'The rule {rule!r} is unknown. Choose "coco" or "voc".')
    if not isinstance(truth, Boxes):
        truth = read_truth(truth)
    if not isinstance(detections, Boxes):
        detections = read_detections(
            detections, classes=truth.class_names, keypoints=truth.keypoints
        )
    truth.check_sizes()
    as_read = detections
    truth = _in_name_order(with_sizes(truth, images, sizes))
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

    truth, detections = _same_units(truth, detections, image)
    truth, detections = same_classes(truth, detections)
    misreads.check(truth, detections, numbered=as_read.class_ids is not None)
    truth, regions = _without_regions(truth, detections)
    if (truth.difficult | truth.crowd).all():
        raise InputError(f"{truth.origin}: the truth has no objects to find, so nothing to score.")
    coverage.warn_of_bare_images(truth, detections)
    _report_classes(truth, detections)
    return Pair(
        truth=truth,
        detections=detections,
        as_read=as_read,
        regions=regions,
        rule=rule or ("coco" if truth.format in ("coco", "yolo") else "voc"),
        tie_rank=np.argsort(name_order(truth.image_ids or _stand_in_ids(truth.image_names))),
        group=None if groups is None else _find_groups(groups, truth, find_images),
        find_images=find_images,
        split=None if split is None else str(split),
    )


def _stand_in_ids(names: Sequence[str]) -> Sequence[str]:
    """Converters make an image's id from its file's name, so folders count only if they must."""
    files = [name.rpartition("/")[2] for name in names]
    return files if len(set(files)) == len(files) else names


def _renumbering(kept: np.ndarray) -> np.ndarray:
    """Each image's index among the `kept` ones. A last entry lets -1 stay -1."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, UNSCORED), -1)


def _in_name_order(truth: Boxes) -> Boxes:
    """Sort the images, so that random draws do not depend on the format that listed them."""
    return truth.with_images(name_order(truth.image_names))


def _find_images(truth: Boxes, detections: Boxes, index: ImageIndex) -> np.ndarray:
    """Return the true image of each image that the detections name, or -1 for an unused one."""
    names, ids = detections.image_names, detections.image_ids
    used = np.bincount(detections.image, minlength=len(names))
    if ids and truth.image_ids == truth.image_names:
        names = ids
    # COCO results have only ids, unless they come with file names. Other formats have only names.
    by_id = detections.format in ("coco", "csv", "arrays") and ids in (None, names)
    found = np.array(index.find_all(names, ids_first=by_id), dtype=np.int64)
    unknown = np.flatnonzero((found < 0) & (used > 0))
    if len(unknown):
        known = truth.image_ids if truth.image_ids and ids == names else truth.image_names
        unlabelled = (
            "" if truth.image_ids else "; if they have no label file, add --images or --sizes"
        )
        raise InputError(
            f"{detections.place(int(np.isin(detections.image, unknown).argmax()))}: "
            f"{used[unknown].sum():,} of {len(detections):,} detections lie on images that the "
            f"truth does not list: {some(names[i] for i in unknown)}. The truth has {some(known)}. "
            f"Check that both are the same split{unlabelled}."
        )
    if detections.format in ("yolo", "text", "kitti"):
        twice = np.flatnonzero(np.bincount(found[used > 0]) > 1)
        if len(twice):
            raise InputError(
                f"{detections.origin}: {some(names[i] for i in np.flatnonzero(found == twice[0]))} "
                "are results for the same image. Give one detector's folder."
            )
    return found


def _same_units(truth: Boxes, detections: Boxes, image: np.ndarray) -> tuple[Boxes, Boxes]:
    sizes = truth.image_sizes.copy()
    fills = (image >= 0) & np.isnan(sizes[image, 0]) if len(sizes) else image >= 0
    sizes[image[fills]] = detections.image_sizes[fills]
    truth = replace(truth, image_sizes=sizes)
    detections = detections.on_images_of(truth, image)
    relative = [boxes for boxes in (truth, detections) if boxes.relative and len(boxes)]
    unsized = np.unique([i for b in relative for i in b.image[np.isnan(sizes[b.image, 0])]])
    if not len(unsized):
        return truth.in_pixels(), detections.in_pixels()
    if len(relative) < bool(len(truth)) + bool(len(detections)):
        raise InputError(
            f"{relative[0].origin} has boxes relative to the image, the other side has pixels, and "
            f"the size of {some(truth.image_names[i] for i in unsized)} is unknown. "
            "Give --images or --sizes."
        )
    return replace(truth, relative=True), replace(detections, relative=True)


def _without_regions(truth: Boxes, detections: Boxes) -> tuple[Boxes, Boxes]:
    """Split off KITTI's regions, and drop the classes that its detectors need not report."""
    names = np.array([name.lower() for name in truth.class_names])
    kitti = np.full(len(names), truth.format == "kitti")
    silent = kitti & (np.bincount(detections.label, minlength=len(names)) == 0)
    region = (kitti & (names == "dontcare")) | (silent & (names == "van"))
    dropped = silent & np.isin(names, _KITTI_UNSCORED)
    return truth.select(~(region | dropped)[truth.label]), truth.select(region[truth.label])


def _report_classes(truth: Boxes, detections: Boxes) -> None:
    spellings = Counter(map(class_key, truth.class_names))
    if alike := [name for name in truth.class_names if spellings[class_key(name)] > 1]:
        logger.warning("These are scored as separate classes: %s.", some(map(repr, alike)))
    if extra := [truth.class_names[k] for k in np.setdiff1d(detections.label, truth.label)]:
        logger.info("Detected, but without true boxes and so not scored: %s.", some(extra))


def _find_groups(groups: Groups, truth: Boxes, find_images: ImageFinder) -> np.ndarray:
    origin = "groups" if isinstance(groups, Mapping) else groups
    listed = groups if isinstance(groups, Mapping) else read_groups(Path(groups))
    images = find_images([str(name) for name in listed]).tolist()
    found = dict(zip(images, listed.values(), strict=True))
    if missing := [name for i, name in enumerate(truth.image_names) if i not in found]:
        raise InputError(f"{origin} gives no group for {some(missing)}. List every image.")
    group, names = number(str(found[i]) for i in range(len(truth.image_names)))
    if len(names) < 2:
        raise InputError(f"{origin} puts every image in one group. At least two are needed.")
    return group
