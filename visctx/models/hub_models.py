"""Image classifiers and detectors of the library transformers, as predictors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from visctx.backend.threads import ordered_map
from visctx.errors import InputError, some
from visctx.extraction.engine import Engine
from visctx.features.network import (
    inference_on_one_thread,
    load_module,
    quiet_transformers,
    torch_device,
)
from visctx.formats.class_lists import distinct_names
from visctx.formats.json_files import read_json
from visctx.formats.network_files import network_folder
from visctx.models.image_classifiers import ImageClassifier
from visctx.models.predictor import MISS, Predictor

LEAST_SCORE = 0.25  # of a detection that counts
LEAST_OVERLAP = 0.5  # its IoU with the object's box
_IMAGES_PER_BATCH = {"cpu": 2, "cuda": 32}


def open_hub_model(name: str, *, window: float | str, engine: Engine) -> Predictor:
    """Load a hub name or a folder. No code of its own runs, and no pickle is read."""
    folder, device = network_folder(name), torch_device(engine.device)
    import torch
    import transformers

    kinds = read_json(folder / "config.json").get("architectures") or []
    is_detector = any(kind.endswith("ForObjectDetection") for kind in kinds)
    if not (is_detector or any("ForImageClassification" in kind for kind in kinds)):
        raise InputError(
            f"{name} is a {some(kinds)}, which names no classes. Give an image classifier or a "
            "detector. To audit a backbone, first train on it with --preset deep."
        )
    head = "AutoModelForObjectDetection" if is_detector else "AutoModelForImageClassification"
    try:
        module = load_module(folder, getattr(transformers, head))
        module.to(device, torch.float32, memory_format=torch.channels_last)  # a fifth faster
        with quiet_transformers():
            processor = transformers.AutoImageProcessor.from_pretrained(
                folder, trust_remote_code=False
            )
    except Exception as error:  # any file may be damaged, or need a package such as timm
        raise InputError(
            f"{name} cannot be loaded: {' '.join(str(error).split())[:400]}"
        ) from error
    labels = {str(k): module.config.id2label[k] for k in range(module.config.num_labels)}
    classes = list(distinct_names(labels).values())
    network = _HubNetwork(module, processor, engine.jobs)
    if is_detector:
        return HubDetector(network=network, classes=classes, name=name)
    return HubClassifier(network=network, classes=classes, name=name, window=window)


@dataclass(frozen=True)
class _HubNetwork:
    module: Any
    processor: Any
    jobs: int | None

    def __call__(self, images: Sequence[np.ndarray]) -> Any:
        with inference_on_one_thread():
            inputs = self.processor(list(map(Image.fromarray, images)), return_tensors="pt")
            return self.module(**inputs.to(self.module.device))


@dataclass(frozen=True, kw_only=True)
class HubClassifier(ImageClassifier):
    network: _HubNetwork

    def classify(self, images: list[np.ndarray]) -> ArrayLike:
        size = _IMAGES_PER_BATCH[self.network.module.device.type]
        batches = [images[start : start + size] for start in range(0, len(images), size)]
        outputs = ordered_map(self.network, batches, self.network.jobs)
        return np.concatenate([own.logits.softmax(dim=1).cpu().numpy() for own in outputs])


@dataclass(frozen=True, kw_only=True)
class HubDetector(Predictor):
    """A class's score is that of its best detection over the object's box."""

    network: _HubNetwork
    classes: Sequence[Any]
    name: str

    def __call__(self, images: Sequence[np.ndarray], boxes: np.ndarray) -> ArrayLike:
        distinct = {id(image): image for image in images}
        detections = ordered_map(self._detect, distinct.values(), self.network.jobs)
        found = dict(zip(distinct, detections, strict=True))
        return [
            scores_over(box, *found[id(image)], classes=len(self.classes))
            for image, box in zip(images, boxes, strict=True)
        ]

    def _detect(self, image: np.ndarray) -> list[np.ndarray]:
        """Take one image at a time, since a batch is padded, which changes the detections."""
        (found,) = self.network.processor.post_process_object_detection(
            self.network([image]), threshold=LEAST_SCORE, target_sizes=[image.shape[:2]]
        )
        return [found[key].cpu().numpy() for key in ("boxes", "scores", "labels")]

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "classes": list(self.classes), "detector": True}


def scores_over(
    box: np.ndarray, found: np.ndarray, scores: np.ndarray, labels: np.ndarray, *, classes: int
) -> np.ndarray:
    """Return each class's best score among the `found` boxes that overlap `box`, or `MISS`."""
    near, far = np.maximum(found[:, :2], box[:2]), np.minimum(found[:, 2:], box[2:])
    shared = np.maximum(far - near, 0).prod(axis=1)
    areas = (found[:, 2:] - found[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod()
    overlaps, best = shared >= LEAST_OVERLAP * (areas - shared), np.full(classes, MISS)
    np.maximum.at(best, labels[overlaps], scores[overlaps])
    return best
