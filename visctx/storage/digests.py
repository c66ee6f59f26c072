"""Short hashes of content, which name cached work and recognise training images."""

import hashlib

import numpy as np


def digest(*parts: object) -> str:
    """A short hash of text, numbers and containers of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def array_digest(array: np.ndarray) -> str:
    content = hashlib.sha256(array.tobytes()).hexdigest()
    return digest(array.shape, array.dtype.str, content)
