"""The one table that carries objects, with their shapes and groups, from reader to metric."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from visctx.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Layout = Literal["xyxy", "xywh", "cxcywh"]
LAYOUTS: dict[Layout, str] = {
    "xyxy": "left top right bottom",
    "xywh": "left top width height",
    "cxcywh": "centre-x centre-y width height",
}
CORNERS = ["xmin", "ymin", "xmax", "ymax"]  # the names of `xyxy` as columns of a table
MAX_CLASSES = 20_000  # in annotations; folders of whole images can have more
MAX_COORDINATE = 1e9
MAX_RELATIVE = 2.0  # relative boxes may reach past the image; beyond this, values are pixels
#: Columns that say where an image comes from, and so which images belong together.
GROUP_COLUMNS = (
    *("group", "group_id", "group_name", "video", "video_id", "video_name", "clip", "clip_id"),
    *("sequence", "sequence_id", "seq_id", "seq", "drive", "scene", "location", "location_id"),
    *("site", "site_id", "station", "camera", "camera_id", "deployment", "deployment_id"),
    *("patient", "patient_id"),
)
#: The columns that keep the source's own names of groups. `group` itself numbers the groups.
GROUP_NAMES = tuple(name for name in GROUP_COLUMNS if name not in ("group", "group_id"))

_Key = TypeVar("_Key", bound=Hashable)
_PER_BOX = (
    *("image", "label", "xyxy", "score", "difficult", "crowd"),
    *("area", "stated_area", "source", "line"),
)
_PER_IMAGE = (
    *("image_names", "image_ids", "image_sources", "image_files"),
    *("absent_classes", "incomplete_classes"),
)


def _unset() -> Any:
    return field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Boxes:
    """Annotated or detected objects as parallel arrays, with their images and classes.

    Attributes
    ----------
    image, label : int arrays of shape (n,)
        Indices into `image_names` and `class_names`.
    xyxy : float64 array of shape (n, 4)
        Left, top, right, bottom: in pixels, or in shares of the image's size if `relative`.
    score : float64 array of shape (n,), or None
    difficult, crowd : bool arrays of shape (n,)
    masks : tuple of length n, or None
        Each object's shape: a list of flat polygons in the units of `xyxy`, COCO's run-length
        dict, the path of a mask image, or None.
    oriented : bool
        Whether each of `masks` is one polygon with the four corners of a rotated box, which
        `xyxy` encloses. If both sides are oriented, they overlap as rotated boxes.
    columns : dict of arrays of shape (n,)
        Whatever else the source says about each object, such as its `split` or `item`.
    extra_columns : dict of arrays of shape (n,)
        Text that the source gives for each object or its image and that visctx does not interpret,
        such as the `season`. Only the readers behind `import_dataset` fill it.
    whole_images : bool
        Whether a row of `xyxy` may be NaN, which stands for the whole image.
    area : float64 array of shape (n,)
        Width times height. Readers give it where the file states sizes, which corners round.
    stated_area : float64 array of shape (n,), or None
        COCO's `area`, usually that of the mask, which says whether an object is small or large.
    image_names : tuple of str
        File names as the annotations write them. Formats that write none give the image's
        path below the folder that was read, or else the label file's, without its suffix.
        If a table has one name in several videos, every name starts with its video: ``A/1.jpg``.
    image_sizes : float64 array of shape (len(image_names), 2)
        Width and height in pixels; NaN where unknown.
    image_groups : array of shape (len(image_names),), or None
        Images of one group, such as the frames of a video, never straddle a split or a fold.
    image_columns : dict of arrays of shape (len(image_names),)
        What the source says about each image under the names in `GROUP_COLUMNS`, such as its
        `video`. Values are text, and empty where unknown.
    absent_classes, incomplete_classes : tuples of sets of str, or None
        LVIS's lists for each image: the classes that it is known to lack, and those of which not
        every object is annotated.
    image_sources : tuple of Path or None
        The annotation file that lists each image.
    image_files : tuple of Path or None
        Each image's file, where the reader came across it (VOC, YOLO, KITTI and text folders).
    image_ids, class_ids : tuples of str, or None
        What the file numbers them by. Where it gives numbers alone, the names repeat the ids.
    path : Path or None
        The file or folder that was read.
    sources, source, line
        Box `i` stands in file `sources[source[i]]`, at line or entry `line[i]`, counted from 1.
    line_unit : str
        What `line` counts, for messages: "line", "entry", "object" or "shape".
    format : str
        "coco", "voc", "yolo", "kitti", "text", "voc-results", "labelme", "cvat", "csv" or "arrays".
        The ground truth's format sets the default matching rule, and "kitti" makes `DontCare`
        boxes regions.
    given_layout, assumed_layout : str or None
        How the four numbers were read, if the caller said so, or else if the file did not.
    score_column : int or None
        In a text file, the score's place on its line, counted from the end (-1 is last).
    assumed_score_column : bool
        Whether the reader chose that place, and not the caller.
    keypoints : int
        How many keypoint numbers followed each YOLO box, and were dropped.
    notices : tuple of str
        What the reader said about the file. Results repeat these in their `notes`.

    References
    ----------
    The manual's page "Annotation formats" says how each format maps to these fields.

    Examples
    --------
    >>> import visctx
    >>> corners = [[0, 0, 9, 9], [20, 20, 40, 50]]
    >>> boxes = visctx.Boxes.from_arrays(["a.jpg", "a.jpg"], ["cup", "plate"], corners)
    >>> boxes
    <Boxes: 2 boxes, 1 images, 2 classes, arrays>
    >>> boxes.extent.tolist()
    [[9.0, 9.0], [20.0, 30.0]]
    """

    image: np.ndarray
    label: np.ndarray
    xyxy: np.ndarray
    image_names: tuple[str, ...]
    class_names: tuple[str, ...]
    score: np.ndarray | None = None
    difficult: np.ndarray = _unset()  # noqa: RUF009
    crowd: np.ndarray = _unset()  # noqa: RUF009
    masks: tuple[Any, ...] | None = None
    oriented: bool = False
    area: np.ndarray = _unset()  # noqa: RUF009
    stated_area: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    extra_columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    whole_images: bool = False
    relative: bool = False
    image_sizes: np.ndarray = _unset()  # noqa: RUF009
    image_groups: np.ndarray | None = None
    image_columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    absent_classes: tuple[frozenset[str], ...] | None = None
    incomplete_classes: tuple[frozenset[str], ...] | None = None
    image_sources: tuple[Path | None, ...] = ()
    image_files: tuple[Path | None, ...] = ()
    image_ids: tuple[str, ...] | None = None
    class_ids: tuple[str, ...] | None = None
    path: Path | None = None
    sources: tuple[Path, ...] = ()
    source: np.ndarray = _unset()  # noqa: RUF009
    line: np.ndarray = _unset()  # noqa: RUF009
    line_unit: str = "line"
    format: str = "arrays"
    given_layout: Layout | None = None
    assumed_layout: Layout | None = None
    score_column: int | None = None
    assumed_score_column: bool = False
    keypoints: int = 0
    notices: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        n, n_images = np.size(self.image), len(self.image_names)
        self._store("xyxy", np.float64, (n, 4))
        self._store("image", np.int64, (n,))
        self._store("label", np.int64, (n,))
        self._store("difficult", bool, (n,), False)
        self._store("crowd", bool, (n,), False)
        self._store("source", np.int64, (n,), 0)
        self._store("line", np.int64, (n,), np.arange(1, n + 1))
        self._store("image_sizes", np.float64, (n_images, 2), np.nan)
        if self.image_groups is not None:
            self._store("image_groups", None, (n_images,))
        columns = {name: np.asarray(each, object) for name, each in self.image_columns.items()}
        object.__setattr__(self, "image_columns", columns)
        if any(values.shape != (n_images,) for values in columns.values()):
            raise InputError(
                f"Boxes: each of image_columns needs {n_images} values, one per image."
            )
        if self.oriented and len(self.masks or ()) != n:
            raise InputError("Boxes: oriented boxes need their four corners in masks.")
        for name in ("image_sources", "image_files"):
            object.__setattr__(self, name, getattr(self, name) or (None,) * n_images)
        if len(self.class_names) > MAX_CLASSES and not self.whole_images:
            raise InputError(
                f"{self.origin} has {len(self.class_names):,} classes; the limit is "
                f"{MAX_CLASSES:,}. Check that the class column holds classes."
            )
        self._refuse((self.image < 0) | (self.image >= n_images), "the image index is unknown")
        self._refuse((self.label < 0) | (self.label >= len(self.class_names)), "unknown class")
        if not np.abs(self.xyxy).max(initial=0) <= MAX_COORDINATE:
            usable = (np.abs(self.xyxy) <= MAX_COORDINATE).all(axis=1)
            usable |= self.whole_images & np.isnan(self.xyxy).all(axis=1)
            self._refuse(~usable, "a coordinate is missing, infinite or beyond a billion")
        self._store(
            "area", np.float64, (n,), None if np.size(self.area) else np.prod(self.extent, 1)
        )
        if self.stated_area is not None:
            self._store("stated_area", np.float64, (n,))
        if self.score is not None:
            self._store("score", np.float64, (n,))
            self._refuse(~(np.abs(self.score) < 1e100), "the score is missing, NaN or huge")

    def _store(self, name: str, dtype: Any, shape: tuple[int, ...], default: Any = None) -> None:
        """Convert a field to an array of this shape. An empty field is filled with `default`."""
        array: np.ndarray = np.ascontiguousarray(getattr(self, name), dtype=dtype)
        if not array.size and (default is not None or 0 in shape):
            array = np.full(shape, 0 if default is None else default, dtype=dtype)
        if array.shape != shape:
            raise InputError(f"Boxes: {name} has shape {array.shape}, but {shape} is expected.")
        object.__setattr__(self, name, array)

    def _refuse(self, bad: np.ndarray, cause: str) -> None:
        if bad.any():
            raise InputError(f"{self.place(int(bad.argmax()))}: {cause}. Correct or remove it.")

    @classmethod
    def from_arrays(
        cls,
        images: Iterable[object],
        classes: Iterable[object],
        boxes: ArrayLike,
        scores: ArrayLike | None = None,
        *,
        layout: Layout = "xyxy",
        **fields: Any,
    ) -> "Boxes":
        """Build a table from one image name, class name, box and score per row.

        Parameters
        ----------
        images, classes : iterables of length n
        boxes : array of shape (n, 4)
            In pixels, or in shares of the image with ``relative=True``.
        scores : array of shape (n,), optional
        layout : {"xyxy", "xywh", "cxcywh"}
            Two corners, the top left corner and the size, or the centre and the size.
        **fields
            Other attributes, such as `difficult`, `crowd`, `relative` or `image_groups`.
        """
        image, image_names = number(map(str, _python_values(images)))
        label, class_names = number(map(str, _python_values(classes)))
        return cls(
            image=image,
            label=label,
            **geometry(boxes, layout),
            score=None if scores is None else np.asarray(scores),
            image_names=image_names,
            class_names=class_names,
            **fields,
        )

    def __len__(self) -> int:
        return len(self.image)

    def __repr__(self) -> str:
        counts = f"{len(self.image_names)} images, {len(self.class_names)} classes"
        return f"<Boxes: {len(self)} boxes, {counts}, {self.format}>"

    @property
    def scores(self) -> np.ndarray:
        """The scores, of shape (n,). Unlike `score`, this raises an error if there are none."""
        if self.score is None:
            raise InputError(f"{self.origin} has no scores. Give the ground truth first.")
        return self.score

    @property
    def extent(self) -> np.ndarray:
        """Widths and heights, of shape (n, 2)."""
        left, top, right, bottom = self.xyxy.T  # NumPy is slow along rows this short
        return np.column_stack([right - left, bottom - top])

    @property
    def object_area(self) -> np.ndarray:
        """The `stated_area` where there is one, and else the box's."""
        stated = self.stated_area
        return self.area if stated is None else np.where(np.isnan(stated), self.area, stated)

    @property
    def corners(self) -> np.ndarray:
        """The four corners of oriented boxes, of shape (n, 4, 2)."""
        return np.array(self.masks or (), dtype=np.float64).reshape(len(self), 4, 2)

    @property
    def looks_relative(self) -> bool:
        """Whether the boxes are too small to be in pixels, whatever `relative` says."""
        return bool(len(self)) and bool((np.abs(self.xyxy) <= MAX_RELATIVE).all())

    @property
    def labels(self) -> np.ndarray:
        """Each box's class name, of shape (n,)."""
        return np.array(self.class_names, dtype=object)[self.label]

    @property
    def groups(self) -> np.ndarray:
        """Each box's group, of shape (n,). Without `image_groups`, each image is a group."""
        return self.image if self.image_groups is None else self.image_groups[self.image]

    @property
    def origin(self) -> str:
        """The file or folder that was read, for messages."""
        return str(self.path or next(iter(self.sources), "arrays"))

    def place(self, row: int) -> str:
        """Where a box was read, for messages: ``labels/a.txt, line 3``."""
        if not self.sources:
            return f"row {self.line[row] - 1}"
        return f"{self.sources[self.source[row]]}, {self.line_unit} {self.line[row]}"

    def select(self, rows: np.ndarray) -> "Boxes":
        """Keep the boxes that a mask or an index array picks. All images and classes stay."""
        rows = np.arange(len(self))[rows]
        arrays = {name: getattr(self, name) for name in _PER_BOX}
        kept = {name: own.take(rows, axis=0) for name, own in arrays.items() if own is not None}
        masks = self.masks and tuple(map(self.masks.__getitem__, rows.tolist()))
        columns = {name: values[rows] for name, values in self.columns.items()}
        extra = {name: values[rows] for name, values in self.extra_columns.items()}
        return replace(self, masks=masks, columns=columns, extra_columns=extra, **kept)

    def with_columns(self, **columns: ArrayLike) -> "Boxes":
        """Add or replace `columns`, each of one value per box."""
        added = {name: np.array(values, dtype=object) for name, values in columns.items()}
        return replace(self, columns={**self.columns, **added})

    def with_groups(self, groups: np.ndarray) -> "Boxes":
        """Set `image_groups` from one group per box. The boxes of an image must agree."""
        image_groups = np.zeros(len(self.image_names), groups.dtype)
        image_groups[self.image] = groups
        self._refuse(image_groups[self.image] != groups, "its image is also in another group")
        return replace(self, image_groups=image_groups)

    def with_images(self, order: Sequence[int] | np.ndarray) -> "Boxes":
        """List the images in another order. Only images without boxes may be left out."""
        position = np.full(len(self.image_names), -1)
        position[order] = np.arange(len(order))
        lists = {name: getattr(self, name) for name in _PER_IMAGE}
        places = np.asarray(order).tolist()
        moved: Any = {n: own and tuple(map(own.__getitem__, places)) for n, own in lists.items()}
        moved["image_groups"] = None if self.image_groups is None else self.image_groups[order]
        moved["image_sizes"] = self.image_sizes[order]
        moved["image_columns"] = {name: each[order] for name, each in self.image_columns.items()}
        return replace(self, image=position[self.image], **moved)

    def only_images(self, kept: np.ndarray) -> "Boxes":
        """Keep the images that a mask picks, and their boxes."""
        if kept.all():
            return self
        return self.select(kept[self.image]).with_images(np.flatnonzero(kept))

    def on_images_of(self, other: "Boxes", position: np.ndarray) -> "Boxes":
        """Refer to the images of `other`, among which image `i` has the index ``position[i]``."""
        arrays = ("image_sizes", "image_groups", "image_columns")
        lists = {name: getattr(other, name) for name in (*_PER_IMAGE, *arrays)}
        return replace(self, image=position[self.image], **lists)

    def with_classes(self, renamed: Sequence[str], class_names: tuple[str, ...]) -> "Boxes":
        """Refer to `class_names`, among which class `k` is called ``renamed[k]``."""
        index = {name: k for k, name in enumerate(class_names)}
        position = np.array([index.get(name, -1) for name in renamed], dtype=np.int64)
        return replace(self, label=position[self.label], class_names=class_names, class_ids=None)

    def check_sizes(self) -> None:
        """Refuse a ground-truth box of negative size, which means that its columns were misread."""
        if (negative := self.extent < 0).any():
            row = int(negative.any(axis=1).argmax())
            width, height = self.extent[row]
            layout = self.given_layout or self.assumed_layout or "xyxy"
            fix = "Correct it" + (", or give --truth-layout" if self.assumed_layout else "")
            raise InputError(
                f"{self.place(row)}: the box has a negative size ({width:g} by {height:g}). "
                f'Boxes are read as "{LAYOUTS[layout]}". {fix}.'
            )

    def in_pixels(self, image_sizes: ArrayLike | None = None) -> "Boxes":
        """Scale relative boxes and polygons by each image's (width, height)."""
        sizes = self.image_sizes if image_sizes is None else np.asarray(image_sizes, dtype=float)
        if not self.relative:
            return replace(self, image_sizes=sizes)
        scale = np.tile(sizes[self.image], 2)
        self._refuse(np.isnan(scale[:, 0]), "the box is relative, and its image's size is unknown")
        xyxy = self.xyxy * scale
        # Labels are written with six decimals, which cannot tell these from whole pixels.
        xyxy = np.where(np.abs(xyxy - xyxy.round()) <= 1e-6 * scale, xyxy.round(), xyxy)
        masks = self.masks and tuple(
            mask and [(np.reshape(ring, (-1, 2)) * size[:2]).ravel().tolist() for ring in mask]
            for mask, size in zip(self.masks, scale, strict=True)
        )
        return replace(
            self, xyxy=xyxy, area=np.empty(0), masks=masks, image_sizes=sizes, relative=False
        )

    def to_pandas(self) -> "pd.DataFrame":
        """Return one row per box: image, class, corners, score if any, and the two flags."""
        import pandas as pd

        return pd.DataFrame(
            {
                "image": np.array(self.image_names, dtype=object)[self.image],
                "class": self.labels,
                **dict(zip(("xmin", "ymin", "xmax", "ymax"), self.xyxy.T, strict=True)),
                **({} if self.score is None else {"score": self.score}),
                "difficult": self.difficult,
                "crowd": self.crowd,
            }
        )


def _python_values(values: Any) -> Iterable[object]:
    """Unwrap an array or a tensor, whose elements would otherwise print with their type."""
    return values.tolist() if hasattr(values, "tolist") else values


def number(keys: Iterable[_Key]) -> tuple[np.ndarray, tuple[_Key, ...]]:
    """Number keys in order of first appearance. Return each key's number, and the distinct keys."""
    given = list(keys)
    seen = {key: place for place, key in enumerate(dict.fromkeys(given))}
    return np.fromiter(map(seen.__getitem__, given), np.int64, len(given)), tuple(seen)


def geometry(values: ArrayLike, layout: Layout) -> dict[str, Any]:
    """Return the `xyxy` and `area` of `Boxes` from four numbers per box in a layout."""
    if layout not in LAYOUTS:
        raise InputError(f"Unknown layout {layout!r}. Choose from {', '.join(LAYOUTS)}.")
    given = np.asarray(values, dtype=np.float64)
    given = given if given.size else given.reshape(0, 4)
    if given.ndim != 2 or given.shape[1] != 4:
        raise InputError(f"Boxes have shape {given.shape}, but (n, 4) is expected.")
    first, second = given[:, :2], given[:, 2:]
    with np.errstate(invalid="ignore", over="ignore"):  # Boxes refuses these, with their place
        extent = second - first if layout == "xyxy" else second
        corner = first - extent / 2 if layout == "cxcywh" else first
        xyxy = given if layout == "xyxy" else np.hstack([corner, corner + extent])
        return {"xyxy": xyxy, "area": extent[:, 0] * extent[:, 1]}


def known_sizes(sizes: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
    """Return (width, height) rows with NaN for the zeros that tools write when they do not know."""
    array = np.array(sizes, dtype=np.float64).reshape(-1, 2)
    array[~((array > 0) & (array <= MAX_COORDINATE)).all(axis=1)] = np.nan
    return array
