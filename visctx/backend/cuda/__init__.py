"""Finding a GPU, and checking its answers before trusting them."""

import logging

import numpy as np

from visctx.backend.cuda.backend import CudaBackend
from visctx.backend.plain import Backend
from visctx.errors import InputError

logger = logging.getLogger(__name__)

_FIX = (
    "It needs an NVIDIA driver, CuPy and the CUDA Toolkit. pip install 'cupy-cuda12x[ctk]' or "
    "'cupy-cuda13x[ctk]' brings the last two; or use --device cpu."
)


def open_gpu(*, required: bool) -> CudaBackend | None:
    """The backend of a working GPU. Without one: None, or an error if it is `required`."""
    try:
        import cupy.cuda

        cupy.cuda.Device().compute_capability  # noqa: B018
    except (ImportError, RuntimeError) as error:
        if required:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"No GPU can be used ({cause}). {_FIX}") from error
        return None
    try:
        backend = CudaBackend(cupy)
        check_against_plain(backend)
    except Exception as error:  # a broken CUDA set-up fails in many ways, all with the same remedy
        problem = f"The GPU failed its check ({str(error).strip()[:300]})."
        if required:
            raise InputError(f"{problem} {_FIX}") from error
        logger.warning(f"{problem} Using the CPU.")
        return None
    return backend


def check_against_plain(backend: Backend) -> None:
    """Run every fused kernel on a small picture, and raise unless NumPy gives the same."""
    rng = np.random.default_rng(0)
    pictures = list(rng.integers(256, size=(2, 21, 30, 3), dtype=np.uint8))
    patches, taps = rng.random((3, 4, 4, 4), np.float32), np.exp(6j * rng.random((4, 2, 9)))
    filters = [np.ones((4, size, size)) / size for size in (5, 7)]
    for scale in filters:
        scale[:, 2:-2, 2:-2] *= -1

    def results(on: Backend) -> list[np.ndarray]:
        with on.lane():
            rgb = on.upload(pictures)
            bands = on.pooled_responses(on.luma(rgb), on.prepare_filters(filters), [4])
            intensity, reduced = on.opponent_levels(rgb)
            nearest = on.nearest(bands, [on.prepare_patches(patches)])
            arrays = *bands, nearest, reduced, on.oriented_cell_means(intensity, taps)
            return [on.download(array) for array in arrays]

    pairs = zip(results(backend), results(Backend()), strict=True)
    if not all(np.allclose(found, expected, rtol=1e-4, atol=1e-4) for found, expected in pairs):
        raise ArithmeticError("its values differ from NumPy's")
