"""The array namespace (NumPy or CuPy) and the few primitives that are tuned per device.

`plain` defines every primitive. `cpu` overrides some with Numba kernels, and `cuda` with CUDA
kernels.
"""

import time
from functools import cache
from importlib.util import find_spec

from visctx.backend.compiling import PLAIN_FORMS, report_failure
from visctx.backend.plain import Array, Backend
from visctx.errors import InputError

__all__ = ["Array", "Backend", "check_device", "select"]

IMPORT_TIME = time.time()  # a source file that changed later may differ from the code in memory


def check_device(device: str) -> None:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"The device {device!r} is unknown. Choose auto, cpu or cuda.")


@cache
def select(device: str | Backend = "auto") -> Backend:
    """Return the backend for ``auto``, ``cpu`` or ``cuda``.

    ``auto`` means a GPU if CuPy finds one that works, and otherwise the CPU.
    """
    if isinstance(device, Backend):
        return device
    check_device(device)
    if device == "cuda" or (device == "auto" and find_spec("cupy")):
        from visctx.backend.cuda import open_gpu

        if gpu := open_gpu(required=device == "cuda"):
            return gpu
    try:
        from visctx.backend.cpu import CpuBackend
    except Exception as error:  # the kernels use parts of Numba that any release may change
        report_failure(error, outcome=PLAIN_FORMS)
        return Backend()
    return CpuBackend()
