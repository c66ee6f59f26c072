"""Extractors on a pretrained network.

An extractor only names its network, so that it can be stored and sent to a cluster. The loaded
network is a `Network`, which all extractors of a process share.
"""

import copy
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from visctx.backend.threads import ordered_map
from visctx.errors import InputError
from visctx.features.extractor import check_image, detached
from visctx.features.network import TRAINED_SIDE, Network, open_network
from visctx.features.parameters import WithParameters
from visctx.formats.network_files import network_folder, weights_digest

DEFAULT_NETWORK = "facebook/dinov2-small"
_IMAGES_PER_TASK = {"cpu": 4, "cuda": 128}


class Pretrained(WithParameters):
    """What the extractors on a pretrained network share: its name, and the hash of its weights."""

    version: ClassVar[Any] = 1  # part of the cache key: raise it when the values change
    least_side = 32

    def __init__(
        self,
        network: str = DEFAULT_NETWORK,
        *,
        precision: str = "auto",
        device: str = "auto",
        jobs: int | None = None,
    ) -> None:
        self.network = network
        self.precision = precision
        self.device = device
        self.jobs = jobs

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Note the hash of the weights, so that no others are used later. Nothing is learned."""
        self.weights_ = weights_digest(network_folder(str(self.network)))
        return self

    def using(self, backbone: "str | Path | Backbone") -> Self:
        """Return a copy on another network. A folder is then found from any working folder."""
        changed = copy.copy(self)
        if isinstance(backbone, Backbone):
            changed.precision, backbone = backbone.precision, backbone.network
        folder = Path(backbone).expanduser()
        changed.network = str(folder.resolve() if folder.is_dir() else backbone)
        return changed

    def check_weights(self) -> None:
        """Refuse weights other than those that `fit` saw."""
        found = weights_digest(network_folder(str(self.network)))
        if getattr(self, "weights_", found) != found:
            raise InputError(
                f"{self.network} has other weights than those that were used in training. Give "
                "--backbone the folder of the original ones, or train again."
            )

    def open(self) -> Network:
        self.check_weights()
        return open_network(str(self.network), self.device, self.precision)


class Backbone(Pretrained):
    """A pretrained network's summary of each image, which is first resized to 224 x 224.

    The summary is a vision transformer's class token, or the mean of a convolutional network's
    last map. The feature ``backbone256`` is this on a window of 256 pixels. It needs the extra
    ``deep``.

    Parameters
    ----------
    network : str
        A name on the Hugging Face hub, or a folder that ``save_pretrained`` wrote. The default is
        DINOv2-small (Oquab et al. 2023).
    precision : {"auto", "float32", "bfloat16"}
        ``auto`` is bfloat16 where the hardware has it, and else float32.
    device : {"auto", "cpu", "cuda"}
    jobs : int, optional
        CPU cores to use; all by default.

    Examples
    --------
    >>> import numpy as np
    >>> import visctx
    >>> visctx.Backbone().transform([np.zeros((100, 150, 3), np.uint8)]).shape
    (1, 384)
    """

    def transform(self, X: Iterable[np.ndarray]) -> np.ndarray:
        """Return float32 (n_images, values) for uint8 RGB or grey images of any sizes."""
        network = self.open()
        side = round(TRAINED_SIDE / network.stride) * network.stride

        def batches() -> Iterator[list[np.ndarray]]:
            numbered = enumerate(detached(X))
            checked = (check_image(image, 1, "Backbone", f"Image {k}") for k, image in numbered)
            while batch := list(islice(checked, _IMAGES_PER_TASK[network.device])):
                yield batch

        def run(batch: list[np.ndarray]) -> np.ndarray:
            resized = [
                Image.fromarray(image).convert("RGB").resize((side, side)) for image in batch
            ]
            encodings = network.encode([np.asarray(image) for image in resized])
            return np.array([encoding.summary for encoding in encodings])

        parts = ordered_map(run, batches(), self.jobs)
        return np.concatenate([np.empty((0, network.width), np.float32), *parts])


class Dinov2(Backbone):
    """The feature ``dinov2-256``: always DINOv2-small, and in float32."""

    version = "0.1.0"  # as in the model files that name this feature

    def __init__(
        self, network: str = DEFAULT_NETWORK, *, device: str = "auto", jobs: int | None = None
    ) -> None:
        super().__init__(network, precision="float32", device=device, jobs=jobs)
