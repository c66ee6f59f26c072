"""Finding a GPU, and checking its answers before trusting them."""

import logging

import numpy as np

from visctx.backend.cuda.backend import CudaBackend
from visctx.backend.plain import Array, Backend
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
    """Use every CUDA library that visctx calls, and raise unless NumPy gives the same values.

    CuPy loads a library only at its first use, so one that is missing or of the wrong version would
    otherwise stop a run midway.
    """
    for library, check in _CHECKS.items():
        try:
            with backend.lane():
                found = [backend.download(array) for array in check(backend)]
        except Exception as error:
            raise RuntimeError(f"{library}: {str(error).strip()}") from error
        pairs = zip(found, check(Backend()), strict=True)
        if not all(np.allclose(own, expected, rtol=1e-4, atol=1e-4) for own, expected in pairs):
            raise ArithmeticError(f"{library}: its values differ from NumPy's")


def _images(device: Backend) -> Array:
    images = np.random.default_rng(0).integers(256, size=(2, 21, 30, 3), dtype=np.uint8)
    return device.upload(list(images))


def _values(device: Backend, dtype: type = np.float32) -> Array:
    return device.xp.asarray(np.random.default_rng(0).random((2, 8, 12)).astype(dtype))


def _filters() -> list[np.ndarray]:
    """Any filters serve that are symmetric, and constant outside a disc, as folding requires."""
    filters = [np.ones((4, size, size)) / size for size in (5, 7)]
    for scale in filters:
        scale[:, 2:-2, 2:-2] *= -1
    return filters


def _kernels(device: Backend) -> list[Array]:
    """Run every kernel of `kernels.cu`."""
    rng, rgb = np.random.default_rng(0), _images(device)
    patches, taps = rng.random((3, 4, 4, 4), np.float32), np.exp(6j * rng.random((4, 2, 9)))
    bands = device.pooled_correlation(device.luma(rgb), device.prepare_filters(_filters()), [4])
    distances = device.min_distances(bands, [device.prepare_patches(patches)])
    intensity, reduced = device.opponent_levels(rgb)
    return [*bands, distances, reduced, device.oriented_energy(intensity, taps)]


def _products(device: Backend) -> list[Array]:
    """Multiply as Gist's grid means do, and as the kernel matrix does in both precisions."""
    results = [device.cell_means(_values(device))]
    for dtype in (np.float32, np.float64):
        rows, points = _values(device, dtype)[0], _values(device, dtype)[1]
        results.append(device.squared_distances(rows, points, device.squared_norms(points)))
    return results


def _transforms(device: Backend) -> list[Array]:
    """Transform as S1's maps do in double precision, and as Spin does in single."""
    maps = device.normalised_correlation(device.luma(_images(device)), _filters()[0])
    return [maps, device.xp.fft.rfft(_values(device), axis=1)]


def _sorts_and_reductions(device: Backend) -> list[Array]:
    """Sort as Spin does, and reduce as saliency does."""
    values, plane = _values(device), (-2, -1)
    reduced = values.max(axis=plane), values.mean(axis=plane), values.sum(axis=0)
    return [device.xp.sort(values, axis=1), *reduced]


_CHECKS = {
    "NVRTC": _kernels,
    "cuBLAS": _products,
    "cuFFT": _transforms,
    "Thrust and CUB": _sorts_and_reductions,
}
