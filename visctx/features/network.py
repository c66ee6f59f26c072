"""A pretrained network as a function from images to grids of patch features."""

import inspect
import logging
import math
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from visctx.backend import check_device
from visctx.backend.threads import process_wide
from visctx.errors import InputError, some
from visctx.formats.network_files import input_normalisation, last_change, network_folder

logger = logging.getLogger(__name__)

PRECISIONS = ("auto", "float32", "bfloat16")
TRAINED_SIDE = 224  # pixels; nearly every network was trained on images of this size
_PIXELS_PER_BATCH = {"cpu": 2**18, "cuda": 2**23}
_LOADING = threading.Lock()


class Encoding(NamedTuple):
    """What a network's last layer says of one image."""

    patches: np.ndarray  # (rows, columns, width)
    summary: np.ndarray  # (width,): a transformer's class token, or else the mean of the patches


class Network:
    """A vision transformer or a convolutional network of the library transformers.

    Attributes
    ----------
    stride : int
        The side of a patch, in pixels.
    width : int
        The number of values per patch.
    """

    def __init__(self, name: str, folder: Path, device: str, precision: str) -> None:
        import torch
        from transformers import AutoModel

        self.device, self._dtype = device, getattr(torch, precision)
        try:
            module = load_module(folder, AutoModel)
            module = getattr(module, "vision_model", module)  # CLIP has a text network too
            self._module = module.to(device, self._dtype)
            self._mean, self._deviation = torch.from_numpy(input_normalisation(folder)).to(device)
            accepted = inspect.signature(self._module.forward).parameters
            self._options = dict.fromkeys({"interpolate_pos_encoding"} & set(accepted), True)
            self.stride, self.width = self._probe()
        except Exception as error:  # any file of the folder may be damaged, or be of another kind
            raise InputError(
                f"{name} cannot serve as a backbone ({str(error).strip().splitlines()[0]}). Give a "
                "vision transformer or a convolutional network that the library transformers "
                "itself implements, such as facebook/dinov2-small."
            ) from error
        place = f"the GPU ({torch.cuda.get_device_name()})" if device == "cuda" else "the CPU"
        self.description = f"{place}, in {precision}"
        logger.info(f"Running {name} on {self.description}.")

    def encode(self, images: Sequence[np.ndarray]) -> list[Encoding]:
        """Encode uint8 RGB images whose sides are multiples of `stride`."""
        places_of: dict[tuple[int, ...], list[int]] = {}
        for place, image in enumerate(images):
            places_of.setdefault(image.shape[:2], []).append(place)
        encodings = {}
        for (height, width), places in places_of.items():
            batches = math.ceil(len(places) * height * width / _PIXELS_PER_BATCH[self.device])
            for batch in np.array_split(places, min(batches, len(places))):
                output = self._last_layer(np.stack([images[place] for place in batch]))
                for place, own in zip(batch, output, strict=True):
                    encodings[place] = _encoding(own, height // self.stride, width // self.stride)
        return [encodings[place] for place in range(len(images))]

    def _last_layer(self, batch: np.ndarray) -> np.ndarray:
        """Return (n, tokens, width) for a transformer, or (n, width, rows, columns)."""
        import torch

        with inference_on_one_thread():
            pixels = (torch.from_numpy(batch).to(self.device) / 255 - self._mean) / self._deviation
            pixels = pixels.permute(0, 3, 1, 2).to(self._dtype)
            output = self._module(pixel_values=pixels, **self._options)
            return output.last_hidden_state.float().cpu().numpy()

    def _probe(self) -> tuple[int, int]:
        """Return the stride and the width, from the outputs for two sizes of image."""
        patch = getattr(self._module.config, "patch_size", 32)
        side = patch * round(TRAINED_SIDE / patch)
        noise = np.random.default_rng(0).integers(256, size=(1, side, 2 * side, 3), dtype=np.uint8)
        square, again, wide = (
            self._last_layer(noise[:, :, :width].copy())[0] for width in (side, side, 2 * side)
        )
        if not np.allclose(square, again, atol=0.01):
            raise ValueError("it hides other patches each time, as a masked autoencoder does")
        if square.ndim == 3:
            return side // square.shape[1], len(square)
        # The class token and any register tokens are in both, so the difference is patches.
        return round(side / math.sqrt(len(wide) - len(square))), square.shape[1]


def _encoding(output: np.ndarray, rows: int, columns: int) -> Encoding:
    tokens = output.reshape(len(output), -1).T if output.ndim == 3 else output
    summary = tokens[0] if len(tokens) > rows * columns else tokens.mean(axis=0)
    return Encoding(tokens[-rows * columns :].reshape(rows, columns, -1), summary)


def open_network(name: str, device: str, precision: str) -> Network:
    """Return the network of a hub name or a folder. It is loaded once, unless its files change."""
    if precision not in PRECISIONS:
        raise InputError(f"The precision {precision!r} is unknown. Choose {some(PRECISIONS)}.")
    with _LOADING:
        folder, device = network_folder(name), torch_device(device)
        if precision == "auto":
            precision = "bfloat16" if _has_fast_bfloat16(device) else "float32"
        return _network(name, folder, device, precision, *last_change(folder))


def has_torch_gpu() -> bool:
    if not find_spec("torch"):
        return False
    import torch

    return torch.cuda.is_available()


@lru_cache(maxsize=4)
def _network(name: str, folder: Path, device: str, precision: str, *changes: Any) -> Network:
    return Network(name, folder, device, precision)


def torch_device(device: str) -> str:
    check_device(device)
    if device == "cuda" and not has_torch_gpu():
        raise InputError("PyTorch finds no GPU. Install its build for CUDA, or use --device cpu.")
    return "cuda" if device in ("auto", "cuda") and has_torch_gpu() else "cpu"


def _has_fast_bfloat16(device: str) -> bool:
    import torch

    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def load_module(folder: Path, auto_class: Any) -> Any:
    """Load a network with one of the Auto classes of transformers, and with all its weights."""
    with quiet_transformers():
        module, report = auto_class.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    # A classifier's file lacks the pooler, which is not used here.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its file lacks the weights {some(missing, 2)}")
    if unused := sorted(key for key in report["unexpected_keys"] if re.search(r"layers?\.\d", key)):
        raise ValueError(f"its config.json has no place for the weights {some(unused, 2)}")
    return module.eval()


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the table of unused weights, and the bar, that loading prints."""
    from transformers.utils import logging as output

    verbosity, had_bars = output.get_verbosity(), output.is_progress_bar_enabled()
    output.set_verbosity_error()
    output.disable_progress_bar()
    try:
        yield
    finally:
        output.set_verbosity(verbosity)
        if had_bars:
            output.enable_progress_bar()


@contextmanager
def inference_on_one_thread() -> Iterator[None]:
    """Keep PyTorch to the calling thread. Callers fill the cores with threads, which is faster."""
    import torch

    with _threads_restored(), torch.inference_mode():
        torch.get_num_threads()  # or this thread's first operation would undo the next line
        torch.set_num_threads(1)
        yield


@process_wide
def _threads_restored() -> Iterator[None]:
    import torch

    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)
