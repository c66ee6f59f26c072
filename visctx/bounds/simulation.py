"""A simulated detector on simulated scenes, for trying the analysis where the answer is known."""

import numpy as np

from visctx.annotations.boxes import Boxes

_NAMES = ("cup", "plate", "chair", "lamp", "book", "plant")
_IMAGE_SIZE = np.array([640.0, 480.0])


def simulate(
    images: int = 500,
    classes: int = 3,
    *,
    objects: float = 3.0,
    strays: float = 6.0,
    planted: float = 0.0,
    seed: int = 0,
) -> tuple[Boxes, Boxes]:
    """Simulate ground truth and detections, in which objects and false positives are independent.

    Parameters
    ----------
    images, classes : int
        The number of images, of 640 x 480 pixels, and of classes: "cup", "plate", "chair"...
    objects : float
        The mean number of objects per image. The detector finds nine in ten.
    strays : float
        The mean number of false positives per image, which fall at random places.
    planted : float
        The share of cups that get a plate to their left. This is the only context.
    seed : int

    Returns
    -------
    truth, detections : Boxes
        In pixels, with scores from 0 to 1.

    References
    ----------
    The plate is at ``[0,-1]`` in the grid of Barnea and Ben-Shahar (CVPR 2019), Figure 4.

    Examples
    --------
    >>> import visctx
    >>> truth, detections = visctx.simulate(images=100, planted=0.5)
    >>> truth.class_names, len(detections.image_names)
    (('cup', 'plate', 'chair'), 100)
    """
    rng = np.random.default_rng(seed)

    def scatter(mean: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        image = np.repeat(np.arange(images), rng.poisson(mean, images))
        extent = rng.uniform(30, 90, (len(image), 2))
        corner = rng.random((len(image), 2)) * (_IMAGE_SIZE - extent)
        return image, rng.integers(classes, size=len(image)), np.hstack([corner, corner + extent])

    image, label, xyxy = scatter(objects)
    cups = np.flatnonzero((label == 0) & (rng.random(len(label)) < planted) & (classes > 1))
    plates = xyxy[cups] - np.outer(1.3 * (xyxy[cups, 3] - xyxy[cups, 1]), [1, 0, 1, 0])
    image, label = np.append(image, image[cups]), np.append(label, np.ones_like(cups))
    xyxy = np.vstack([xyxy, plates])
    truth = Boxes(
        image=image,
        label=label,
        xyxy=xyxy.round(1),
        image_names=tuple(f"{index:06}.jpg" for index in range(images)),
        image_sizes=np.tile(_IMAGE_SIZE, (images, 1)),
        class_names=(*_NAMES, *(f"class{k}" for k in range(len(_NAMES), classes)))[:classes],
    )

    found = rng.random(len(image)) < 0.9
    fp_image, fp_label, fp_xyxy = scatter(strays)
    tp_xyxy = xyxy[found] + rng.normal(0, 3, (found.sum(), 4))
    logits = np.append(rng.normal(1, 1.5, found.sum()), rng.normal(-1, 1.5, len(fp_image)))
    image = np.append(image[found], fp_image)
    order = np.lexsort((-logits, image))
    return truth, Boxes(
        image=image[order],
        label=np.append(label[found], fp_label)[order],
        xyxy=np.vstack([tp_xyxy, fp_xyxy])[order].round(1),
        score=(1 / (1 + np.exp(-logits[order]))).round(6),
        image_names=truth.image_names,
        image_sizes=truth.image_sizes,
        class_names=truth.class_names,
    )
