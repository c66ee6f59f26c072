"""A made-up detector on made-up scenes, for trying the analysis where the answer is known."""

import numpy as np

from visctx.annotations.boxes import Boxes

_NAMES = ("cup", "plate", "chair", "lamp", "book", "plant")
_IMAGE = np.array([640.0, 480.0])


def simulate(
    images: int = 500,
    classes: int = 3,
    *,
    objects: float = 3.0,
    strays: float = 6.0,
    planted: float = 0.0,
    seed: int = 0,
) -> tuple[Boxes, Boxes]:
    """Return truth and detections. Objects and stray detections fall independently.

    Parameters
    ----------
    objects, strays : float
        Mean numbers per image. The detector finds nine objects in ten.
    planted : float
        The share of cups that get a plate to their left: the only context that there is.
    """
    rng = np.random.default_rng(seed)

    def scatter(mean: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        image = np.repeat(np.arange(images), rng.poisson(mean, images))
        extent = rng.uniform(30, 90, (len(image), 2))
        corner = rng.random((len(image), 2)) * (_IMAGE - extent)
        return image, rng.integers(classes, size=len(image)), np.hstack([corner, corner + extent])

    image, label, xyxy = scatter(objects)
    cups = np.flatnonzero((label == 0) & (rng.random(len(label)) < planted) & (classes > 1))
    plates = xyxy[cups] - np.outer(1.3 * (xyxy[cups, 3] - xyxy[cups, 1]), [1, 0, 1, 0])
    true = [
        np.append(image, image[cups]),
        np.append(label, np.ones_like(cups)),
        np.vstack([xyxy, plates]),
    ]

    found = rng.random(len(true[0])) < 0.9
    hits, false = [column[found] for column in true], scatter(strays)
    hits[2] += rng.normal(0, 3, hits[2].shape)
    logits = np.append(rng.normal(1, 1.5, found.sum()), rng.normal(-1, 1.5, len(false[0])))
    detected = [np.concatenate(both) for both in zip(hits, false, strict=True)]
    order = np.lexsort((-logits, detected[0]))

    def boxes(columns: list[np.ndarray], score: np.ndarray | None) -> Boxes:
        return Boxes(
            image=columns[0],
            label=columns[1],
            xyxy=columns[2].round(1),
            score=score,
            image_names=tuple(f"{index:06}.jpg" for index in range(images)),
            image_sizes=np.tile(_IMAGE, (images, 1)),
            class_names=(*_NAMES, *(f"class{k}" for k in range(len(_NAMES), classes)))[:classes],
        )

    return boxes(true, None), boxes(
        [c[order] for c in detected], (1 / (1 + np.exp(-logits[order]))).round(6)
    )
