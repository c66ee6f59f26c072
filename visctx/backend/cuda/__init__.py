"""Finding a GPU, and checking its answers before trusting them."""

import logging

import numpy as np

from visctx.backend.cuda.backend import CudaBackend
from visctx.backend.plain import Backend
from visctx.errors import InputError

logger = logging.getLogger(__name__)

_FIX = (
    "A GPU needs an NVIDIA driver, CuPy and the CUDA Toolkit. To install the last two, run pip "
    "install 'cupy-cuda12x[ctk]' or 'cupy-cuda13x[ctk]'. Otherwise, use --device cpu."
)


def open_gpu(*, required: bool) -> CudaBackend | None:
    """Return the backend of a working GPU. Without one, return None, or raise if `required`."""
    try:
        import cupy.cuda

        cupy.cuda.Device().compute_capability  # noqa: B018  (raises if there is no GPU)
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
    """Run every CUDA kernel on small images, and raise unless the plain forms agree."""
    rng = np.random.default_rng(0)
    images = list(rng.integers(256, size=(2, 21, 30, 3), dtype=np.uint8))
    patches, taps = rng.random((3, 4, 4, 4), np.float32), np.exp(6j * rng.random((4, 2, 9)))
    # Any filters serve that are symmetric, and constant outside a disc, as folding requires.
    filters = [np.ones((4, size, size)) / size for size in (5, 7)]
    for scale in filters:
        scale[:, 2:-2, 2:-2] *= -1

    def results(device: Backend) -> list[np.ndarray]:
        with device.lane():
            rgb = device.upload(images)
            bands = device.pooled_correlation(
                device.luma(rgb), device.prepare_filters(filters), [4]
            )
            intensity, reduced = device.opponent_levels(rgb)
            distances = device.min_distances(bands, [device.prepare_patches(patches)])
            arrays = *bands, distances, reduced, device.oriented_cell_means(intensity, taps)
            return [device.download(array) for array in arrays]

    pairs = zip(results(backend), results(Backend()), strict=True)
    if not all(np.allclose(found, expected, rtol=1e-4, atol=1e-4) for found, expected in pairs):
        raise ArithmeticError("its values differ from NumPy's")
