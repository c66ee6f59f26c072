"""The files of a pretrained network, in a local folder or from the Hugging Face hub.

Only JSON and safetensors files are fetched and read. Neither can hold code.
"""

import hashlib
import logging
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from visctx.errors import InputError
from visctx.formats.json_files import read_json
from visctx.storage.digests import digest

logger = logging.getLogger(__name__)

_CONFIG, _PREPROCESSOR, _WEIGHTS = "config.json", "preprocessor_config.json", "model*.safetensors"
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _require_deep_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "A pretrained network needs PyTorch and transformers. Install visctx with its 'deep' "
            "extra: in its clone, run pip install '.[deep]'."
        )


def network_folder(name: str) -> Path:
    """Return the folder of a network. A hub name is downloaded once, and then works offline."""
    _require_deep_extra()
    folder = Path(name) if Path(name).is_dir() else _from_hub(name)
    if not (folder / _CONFIG).exists():
        raise InputError(f"{name} has no {_CONFIG}. Give a folder that save_pretrained wrote.")
    if not any(folder.glob(_WEIGHTS)):
        raise InputError(
            f"{name} has no model.safetensors. Weights in a .bin or .pt file are a pickle, which "
            "can run code, so they are not read. If you trust them, load the network in "
            "transformers, write it with save_pretrained, and give that folder."
        )
    return folder


@cache
def _from_hub(name: str) -> Path:
    from huggingface_hub import errors, snapshot_download, try_to_load_from_cache

    try:
        wanted = _CONFIG, _PREPROCESSOR, "model.safetensors"
        cached = [try_to_load_from_cache(name, file) for file in wanted]
        # None means that the hub has not been asked about the file yet.
        if isinstance(cached[0], str) and None not in cached:
            return Path(cached[0]).parent
        logger.info(f"Fetching {name} from the Hugging Face hub.")
        patterns = [*wanted, _WEIGHTS, "model.safetensors.index.json"]
        # There is one large file, so further connections would gain nothing.
        return Path(str(snapshot_download(name, allow_patterns=patterns, max_workers=1)))
    except errors.HFValidationError:
        if Path(name).is_absolute():
            raise InputError(
                f"The network's folder {name} does not exist. If a model's network has moved, give "
                "its new place with --backbone."
            ) from None
        problem = "is neither a folder nor a name on the Hugging Face hub"
    except Exception as error:  # each release of the hub's client raises others
        reply = getattr(error, "response", getattr(error.__cause__, "response", None))
        if getattr(reply, "status_code", None) not in (401, 403, 404):
            raise InputError(
                f"The network {name} is not on this machine, and could not be fetched from the "
                f"Hugging Face hub ({str(error.__cause__ or error).splitlines()[0]}). Connect to "
                "the internet once, or give the folder of a copy in place of its name."
            ) from error
        problem = "is not a folder, and the Hugging Face hub has no such public model"
    raise InputError(
        f"The network '{name}' {problem}. Give a name such as facebook/dinov2-small, or a folder."
    )


def input_normalisation(folder: Path) -> np.ndarray:
    """Return the mean and the deviation by which RGB values from 0 to 1 are scaled, as (2, 3).

    A network that does not state them gets ImageNet's, which are the usual ones.
    """
    stated = read_json(folder / _PREPROCESSOR) if (folder / _PREPROCESSOR).exists() else {}
    mean = stated.get("image_mean", _IMAGENET_MEAN)
    deviation = stated.get("image_std", _IMAGENET_DEVIATION)
    if not stated.get("do_normalize", True):
        mean, deviation = 0, 1
    return np.array([np.broadcast_to(mean, 3), np.broadcast_to(deviation, 3)], np.float32)


def weights_digest(folder: Path) -> str:
    """Hash a network's weights and its input normalisation.

    The tensors' names and their order do not count, since releases of transformers rename them.
    """
    return _weights_digest(folder, *last_change(folder))


@lru_cache(maxsize=16)
def _weights_digest(folder: Path, *changes: Any) -> str:
    from safetensors import SafetensorError, deserialize

    hashes = []
    for path in folder.glob(_WEIGHTS):
        try:
            tensors = deserialize(path.read_bytes())
        except SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}). Copy or fetch it again.") from error
        hashes += [hashlib.sha256(tensor["data"]).hexdigest() for _, tensor in tensors]
    return digest(sorted(hashes), input_normalisation(folder).tolist())


def last_change(folder: Path) -> list[tuple[int, int]]:
    """Return what changes whenever one of a network's files is replaced."""
    files = sorted([*folder.glob(_WEIGHTS), *folder.glob("*config.json")])
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
