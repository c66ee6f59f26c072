"""A predictor is anything that gives class scores for objects in images."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from visctx import progress
from visctx.datasets.samples import Samples, load_checked
from visctx.datasets.windows import visible_box
from visctx.errors import InputError
from visctx.extraction.engine import Engine
from visctx.models.training_record import TrainingRecord

#: The score of a class that is not detected. A row of nothing else is a miss, and counts as wrong.
MISS = -np.inf

_OBJECTS_PER_CALL = 32
_BYTES_PER_CALL = 2**28  # a batch ends early once its decoded images exceed this


class Predictor(ABC):
    """What visctx evaluates: ``predictor(images, boxes)`` gives one row of scores per object.

    A plain function with that signature needs no subclass: give it to `evaluate` together with
    its `classes`. A subclass carries its class names along.

    Attributes
    ----------
    classes : sequence
        The name of each column of scores.

    Examples
    --------
    >>> import visctx
    >>> class Brightness(visctx.Predictor):
    ...     classes = ["car", "plane"]
    ...     def __call__(self, images, boxes):
    ...         return [[image.mean(), 128] for image in images]
    >>> toys = visctx.render_dataset("toys", classes=2, items=2, backgrounds=4, views=1)
    >>> visctx.evaluate(Brightness(), toys).scores.shape
    (4, 2)
    """

    classes: Sequence[Any]
    #: What it remembers of its training images, if anything.
    training: TrainingRecord | None = None

    @abstractmethod
    def __call__(self, images: Sequence[np.ndarray], boxes: np.ndarray) -> ArrayLike:
        """Score objects.

        Parameters
        ----------
        images : sequence of n uint8 RGB arrays of shape (height, width, 3)
            Each object's whole image. Objects of one image share one read-only array.
        boxes : float array of shape (n, 4)
            xmin, ymin, xmax, ymax in pixels: inside the image, and at least 1 wide and high.

        Returns
        -------
        array of shape (n, len(classes))
            Probabilities, logits or any other scores. The highest is the prediction.
        """

    def adapted(self, samples: Samples) -> Samples:
        """Return the samples as this predictor frames and scales them."""
        return samples

    def score_samples(self, samples: Samples, engine: Engine | None = None) -> np.ndarray:
        """Return the checked scores of all samples, from calls on batches of their images."""
        scores = np.empty((len(samples), len(self.classes)))
        with progress.task("Scoring", len(samples)) as advance:
            for rows, images in _batches(samples):
                boxes = np.array(list(map(_inside, samples.boxes.xyxy[rows], images)))
                names = [samples.images[row].name for row in rows]
                scores[rows] = self._checked(self(images, boxes), names)
                advance(len(rows))
        return scores

    def _checked(self, returned: Any, image_names: Sequence[str]) -> np.ndarray:
        expected = len(image_names), len(self.classes)
        if set(getattr(returned, "columns", ())) == set(self.classes):
            returned = returned[list(self.classes)]  # a table's columns go by their names
        try:
            scores = np.asarray(returned, dtype=float)
            found = f"scores of shape {scores.shape}" if scores.ndim else repr(returned)
        except (TypeError, ValueError, RuntimeError) as error:
            scores, found = np.empty(0), f"something that is not an array of numbers ({error})"
        if scores.shape != expected:
            raise InputError(
                f"The model returned {found}, where {expected} is expected. Return one row per "
                "object, and one column per class name."
            )
        if (undefined := np.isnan(scores).any(axis=1)).any():
            raise InputError(
                f"The model returned NaN for an object in {image_names[undefined.argmax()]}. "
                "Return a number for every class."
            )
        return scores

    def to_dict(self) -> dict[str, Any]:
        """Describe the predictor for a report."""
        return {"name": type(self).__name__, "classes": list(self.classes)}


def _batches(samples: Samples) -> Iterator[tuple[list[int], list[np.ndarray]]]:
    """Yield rows and their images. Each image is decoded once."""
    rows, images, held_bytes = list[int](), list[np.ndarray](), 0
    for source, image_rows in samples.rows_by_image().items():
        pixels = load_checked(source).view()
        pixels.flags.writeable = False
        held_bytes += pixels.nbytes
        for row in image_rows:
            rows.append(row)
            images.append(pixels)
            too_large = held_bytes > _BYTES_PER_CALL and row == image_rows[-1]
            if len(rows) == _OBJECTS_PER_CALL or too_large:
                yield rows, images
                rows, images, held_bytes = [], [], 0
    if rows:
        yield rows, images


def _inside(box: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Clip a box to its image, and widen it to one pixel if it is narrower."""
    box = visible_box(box, image)
    near = np.minimum(box[:2], np.subtract(image.shape[1::-1], 1))
    return np.concatenate([near, np.maximum(box[2:], near + 1)])
