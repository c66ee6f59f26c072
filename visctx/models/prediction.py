"""A model's answers for new images: whole, at given boxes, or where attention goes."""

import copy
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx import __version__
from visctx.backend.threads import ordered_map
from visctx.datasets.decoding import check_decodable, room_to_decode
from visctx.datasets.samples import ImageSource, Samples, file_images, load_checked
from visctx.datasets.windows import BOX_SIDE
from visctx.errors import InputError, some
from visctx.extraction.engine import Engine
from visctx.features import early
from visctx.features.extractor import check_image
from visctx.features.saliency import fixations, saliency
from visctx.formats.images import list_images
from visctx.metrics.tabular import Tabular
from visctx.models.adapters import VisctxModel, as_model
from visctx.models.inputs import as_samples, with_boxes
from visctx.models.model import Model

logger = logging.getLogger(__name__)

KIND = "prediction"  # marks an output folder as holding figures of predictions


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Tabular):
    """A model's answers. `to_pandas` gives one row per object.

    Attributes
    ----------
    probabilities : float array of shape (objects, classes)
        Calibrated, in the order of `classes`.
    unfamiliar : bool array of shape (objects,), or None
        Marks input that is unlike the training images, such as noise, a blank frame or text. Its
        probabilities mean little. Models of format version 1 cannot tell, and give None.
    """

    classes: list[Any]
    samples: Samples
    probabilities: np.ndarray
    unfamiliar: np.ndarray | None

    @property
    def labels(self) -> list[Any]:
        """The most probable class of each object."""
        return [self.classes[best] for best in self.probabilities.argmax(axis=1)]

    def to_dict(self) -> dict[str, Any]:
        """Return the answers under "predictions". A chosen place has `x`, `y` and its `box`."""
        return {"predictions": self._rows(), "classes": self.classes, "visctx_version": __version__}

    def _rows(self) -> list[dict[str, Any]]:
        records = []
        for row, (label, box) in enumerate(zip(self.labels, self.samples.boxes.xyxy, strict=True)):
            record = {"image": self.samples.images[row].name, "label": label}
            if np.isfinite(box).all():
                x, y = ((box[:2] + box[2:]) / 2).tolist()
                record |= {"x": x, "y": y, "box": box.tolist()}
            probabilities = dict(zip(self.classes, self.probabilities[row].tolist(), strict=True))
            unfamiliar = None if self.unfamiliar is None else bool(self.unfamiliar[row])
            records.append({**record, "probabilities": probabilities, "unfamiliar": unfamiliar})
        return records

    def __repr__(self) -> str:
        return f"<Predictions: {len(self.samples)} rows>"


def predict(
    model: VisctxModel,
    images: Any,
    *,
    boxes: Any = None,
    min_confidence: float | None = None,
    attend: int | None = None,
    object_size: float | None = None,
    crops: bool = False,
    boxes_on: str | None = None,
    engine: Engine | None = None,
) -> Predictions:
    """Classify whole images, given boxes, or the places that draw attention.

    Parameters
    ----------
    model
        A `Model` or its file, or a fitted `ContextClassifier`.
    images
        One image or a sequence of them. Each is a file, a folder of files, or a uint8 array of
        shape (height, width, 3) or (height, width).
    boxes
        An array of shape (n, 4) with xmin, ymin, xmax, ymax in pixels: one box per image, or any
        number in a single image. Or a file of annotations or detections, whose boxes in these
        image files are classified. Of MegaDetector's output, only the animals are.
    min_confidence
        The least score of a box in such a file. By default, MegaDetector's boxes need what its
        file recommends, and all boxes of other files are classified.
    attend
        Classify this many of the most salient places of each image (Marat & Itti 2012).
    object_size
        The side, in pixels, of the box around such a place. By default, the median in training.
    crops
        Say that each image is cropped to one object, for a model that was trained on boxes.
    boxes_on
        As in `import_dataset`, for a file of boxes.
    engine
        The device, cores and cache to use.

    Examples
    --------
    >>> import visctx
    >>> size = {"classes": 2, "items": 4, "backgrounds": 4, "views": 1}
    >>> toys = visctx.render_dataset("toys", write_images=True, **size)
    >>> model = visctx.train(toys, preset="paper", features="gist256")
    >>> path = "toys/images/v1-seed0/car/car-01_car-map-1_00.png"
    >>> visctx.predict(model, path).labels
    ['car']
    >>> boxes = [[352, 232, 608, 488], [0, 0, 200, 200]]
    >>> visctx.predict(model, visctx.read_image(path), boxes=boxes).probabilities.shape
    (2, 2)
    """
    model = as_model(model)
    engine, images = engine or model.engine or Engine(), _listed(images)
    if boxes is not None and attend:
        raise InputError("--boxes and --attend both choose the places. Give one of them.")
    if object_size and not attend:
        raise InputError("--object-size is the size of what --attend finds. Give --attend too.")
    if isinstance(boxes, str | Path):
        samples = _at_boxes_in_file(
            Path(boxes), images, model.framing, boxes_on=boxes_on, min_confidence=min_confidence
        )
    elif min_confidence is not None:
        raise InputError("--min-confidence chooses among a file's boxes. Give one with --boxes.")
    else:
        samples = as_samples(images if boxes is None else with_boxes(images, boxes), model.framing)
    samples = model.adapted(samples)
    if attend:
        samples = _attended(model, samples, attend, object_size, engine)
    elif not crops:
        model.warn_of_missing_boxes(samples)
    probabilities, unfamiliar = model.probabilities_and_unfamiliar(samples, engine)
    return Predictions(model.classes, samples, probabilities, unfamiliar)


def _listed(images: Any) -> list[Any]:
    """Put a single image in a list, and replace each folder by its image files."""
    shape = list(getattr(images, "shape", ()))
    is_array = len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) <= 4)
    single = is_array or isinstance(images, str) or not isinstance(images, Iterable)
    given, listed = (
        [images]
        if single
        else list(map(_kept, images) if isinstance(images, Iterator) else images),
        list[Any](),
    )
    for image in given:
        path = Path(image) if isinstance(image, str | Path) else None
        listed += [image] if path is None else list_images(path) if path.is_dir() else [path]
    if not listed:
        raise InputError(f"There are no images in {some(given) if given else 'the empty list'}.")
    return listed


def _kept(image: Any) -> Any:
    """Copy what a generator yields, since it may reuse its buffer."""
    return image if isinstance(image, str | Path) else copy.deepcopy(image)


def _at_boxes_in_file(
    source: Path,
    images: list[Any],
    framing: str,
    *,
    boxes_on: str | None,
    min_confidence: float | None,
) -> Samples:
    from visctx.formats.boxes_in_images import read_boxes_in
    from visctx.formats.image_files import files_of

    if not all(isinstance(image, Path) for image in images):
        raise InputError(f"{source} names image files. Give files, or give the boxes as an array.")
    boxes = read_boxes_in(source, images, boxes_on=boxes_on, min_confidence=min_confidence)
    return Samples(boxes, file_images(files_of(boxes)), framing)


def _attended(
    model: Model, whole: Samples, count: int, size: float | None, engine: Engine
) -> Samples:
    """Return a square box of `size` pixels on each of the `count` most salient places."""

    def salient_places(source: ImageSource) -> np.ndarray:
        with room_to_decode(source):
            image = check_image(load_checked(source), early.LEAST_SIDE, "attention", source.name)
            places = fixations(saliency(image, device=engine.device), count)
        if len(places) < count:
            logger.info(f"{source.name} has only {len(places)} salient places.")
        return places[:, ::-1]

    # A native model knows objects of about BOX_SIDE pixels, so another size calls for rescaling.
    framing = "box" if size and model.framing == "native" else model.framing
    size = size or model.object_size or (BOX_SIDE if model.framing == "native" else None)
    if size is None:
        raise InputError("This model was trained on whole images. Give --object-size, in pixels.")
    check_decodable(whole.images)
    places = list(ordered_map(salient_places, whole.images, engine.jobs))
    centres = np.concatenate(places)
    images = [image for image, own in zip(whole.images, places, strict=True) for _ in own]
    xyxy = np.hstack([centres - size / 2, centres + size / 2])
    boxes = Samples.of(images, xyxy, framing=framing).boxes
    return replace(whole, boxes=boxes, images=images, framing=framing)
