"""Finding the groups of a table's images, for datasets, models and detectors alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import some
from visctx.formats.frames import USERS_GROUP_COLUMNS
from visctx.formats.grouping.components import NO_LINKS, components, links_by_key
from visctx.formats.grouping.named import choose_columns, named_links
from visctx.formats.names import name_order

if TYPE_CHECKING:
    from visctx.formats.grouping.thumbnails import Thumbnail

NO_SEARCH = "none"  # given as the groups, it joins only identical files


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """The groups of some images, and what joined them."""

    of_image: np.ndarray  # each image's group, numbered from 0
    named_by: list[str] = field(default_factory=list)  # the column in use, then any finer ones
    too_coarse: list[str] = field(default_factory=list)  # columns that were passed over
    #: By cause, how many times it joined two groups that the causes before it had left apart.
    joins: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.of_image.max(initial=-1)) + 1

    def to_dict(self) -> dict[str, Any]:
        return {"named_by": self.named_by, "too_coarse": self.too_coarse, "joins": self.joins}

    def describe(self) -> str:
        """Say what was found, in one or two sentences."""
        causes = [f"{count:,} as {cause}" for cause, count in self.joins.items() if count]
        found = f"Joined: {', '.join(causes)}" if causes else "None had to be joined"
        passed = f" Too few values to split by: {some(self.too_coarse)}." if self.too_coarse else ""
        groups = "one group" if len(self) == 1 else f"{len(self):,} groups"
        return f"{len(self.of_image):,} images make {groups}. {found}.{passed}"


def find_groups(
    boxes: Boxes,
    *,
    known: Mapping[str, np.ndarray] | None = None,
    given: np.ndarray | None = None,
    thumbnails: "Sequence[Thumbnail | None] | None" = None,
    search: bool = True,
    adjacent_frames: Callable[[], np.ndarray] | None = None,
    jobs: int | None = None,
) -> Grouping:
    """Join the images of `boxes` that must not fall on two sides of a split.

    Parameters
    ----------
    known : dict of int arrays of shape (links, 2), optional
        By cause, pairs of images that the caller knows to belong together.
    given : array of shape (images,), optional
        The user's own name of each image's group, or "". These replace the videos, places and
        subfolders in `boxes.image_columns`, though not a column called `group`.
    thumbnails
        One per image, in which copies are searched. An image with None takes no part.
    search
        If False, only `known` and `given` join images.
    adjacent_frames
        Gives the links between the frames of a video. It is asked only if no groups are named.
    """
    count, columns = len(boxes.image_names), boxes.image_columns
    links = dict(known or {})
    named_by, too_coarse = choose_columns(boxes) if search and given is None else ([], [])
    if given is not None:
        links["members of a given group"] = named_links(given)
    users_columns = [name for name in USERS_GROUP_COLUMNS if name in columns and search]
    for column in users_columns + named_by[:1]:
        links[f"members of the same {column.removesuffix(' 1')}"] = named_links(columns[column])
    is_named = given is not None or bool(users_columns or named_by)
    if search:
        links["Roboflow siblings"] = _roboflow_links(boxes)
    if search and thumbnails and any(thumbnails):
        from visctx.formats.grouping.copies import copy_links

        shown = {k: small for k in name_order(boxes.image_names) if (small := thumbnails[k])}
        links["copies"] = np.array(list(shown))[copy_links(list(shown.values()), jobs)]
    if search and adjacent_frames and not is_named:
        links["adjacent frames of a video"] = adjacent_frames()

    joins, so_far, of_image = {}, NO_LINKS, np.arange(count)
    for cause, own in links.items():
        if len(own):
            so_far, before = np.concatenate([so_far, own]), of_image.max()
            of_image = components(count, so_far)
            joins[cause] = int(before - of_image.max())
    return Grouping(of_image=of_image, named_by=named_by, too_coarse=too_coarse, joins=joins)


def _roboflow_links(boxes: Boxes) -> np.ndarray:
    """Link the variants of one image. Each class of whole images may have its own ``1.jpg``."""
    sources = [_roboflow_source(name) for name in boxes.image_names]
    if not boxes.whole_images:
        return links_by_key(sources)
    rows = zip(boxes.image.tolist(), boxes.label.tolist(), strict=True)
    keys = ((sources[image], label) if sources[image] else "" for image, label in rows)
    return links_by_key(keys, boxes.image.tolist())


def _roboflow_source(name: str) -> str:
    """Return ``cat_jpg`` for ``cat_jpg.rf.<hash>.jpg``, which is one variant of that image."""
    file = name.replace("\\", "/").rpartition("/")[2]
    return file.partition(".rf.")[0] if ".rf." in file else ""
