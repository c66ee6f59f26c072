"""The GPU backend, which arranges CuPy arrays for the kernels in `kernels.cu` and launches them.

A primitive has a kernel if its plain form would pass over memory many times. The others run as
their plain forms, on CuPy.
"""

import logging
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from importlib.resources import files
from queue import SimpleQueue
from types import ModuleType
from typing import Any

import numpy as np

from visctx.backend.folding import FoldedBank, fold_bank
from visctx.backend.plain import Array, Backend, Items, Layer, Result, Views
from visctx.errors import InputError

logger = logging.getLogger(__name__)

_STREAMS = 3  # batches in flight: one uploads and one downloads while another computes
_LARGEST_BATCH = 2**24  # pixels; a limit for GPUs with much free memory
_THREADS_PER_BLOCK = 256
_RUN = 16  # adjacent cells that one thread of `min_distance` matches at once
_WARP = 32  # threads that run in step
# CuPy's own pool raises a MemoryError. The runtime, the driver, cuBLAS and cuFFT report a status.
_OUT_OF_MEMORY = re.compile("cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|_ALLOC_FAILED")


def kernel_source(patch_side: int = 1) -> str:
    """Return the CUDA source for one patch size, a constant so that loops over it unroll."""
    text = files(__package__).joinpath("kernels.cu").read_text(encoding="utf-8")
    return f"#define SIDE {patch_side}\n#define RUN {_RUN}\n#define WARP {_WARP}\n{text}"


class CudaBackend(Backend):
    """CuPy with CUDA kernels. `Backend` documents each method and gives its plain form."""

    name = "cuda"
    bytes_per_pixel = 128  # with room to spare

    def __init__(self, xp: ModuleType) -> None:
        super().__init__(xp)
        # CuPy's current device is per thread, and a new thread starts on device 0.
        number = xp.cuda.Device().id
        self._device = partial(xp.cuda.Device, number)
        model = xp.cuda.runtime.getDeviceProperties(number)["name"].decode(errors="replace")
        self.description = f"GPU {number} ({model})"
        self._largest_batch = _LARGEST_BATCH
        self._gathering_streams = threading.Lock()
        self._unreported = iter([True])  # gives True to one thread, once
        self._module = cache(lambda side: xp.RawModule(code=kernel_source(side)))
        # No constant is ever dropped, since any stream may be reading it.
        self._constants: dict[tuple, Array] = {}
        self._streams: SimpleQueue[Any] = SimpleQueue()
        for _ in range(_STREAMS):
            self._streams.put(xp.cuda.Stream())

    @contextmanager
    def lane(self) -> Iterator[None]:
        stream = self._streams.get()
        try:
            with self._device(), stream:
                yield
                stream.synchronize()  # what stays on the device may be read on another stream
        finally:
            self._streams.put(stream)

    def in_batches(self, function: Callable[[Items], Result], items: Items) -> list[Result]:
        if results := self._attempt(function, items):
            return results
        if next(self._unreported, False):
            logger.info(f"{self.description} ran out of memory. Going on with smaller batches.")
        if len(items) > 1:
            half = len(items) // 2
            return self.in_batches(function, items[:half]) + self.in_batches(function, items[half:])
        with self._other_lanes_idle():
            if results := self._attempt(function, items):
                return results
        raise InputError(
            f"{self.description} has too little free memory even for a batch of one. Close other "
            "programs that use it, or use --device cpu."
        )

    def _attempt(self, function: Callable[[Items], Result], items: Items) -> list[Result]:
        """Return a list of the one result, or an empty list if the GPU runs out of memory."""
        try:
            with self.lane():
                return [function(items)]
        except (MemoryError, RuntimeError) as error:
            if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
                raise
        # Only now is the traceback gone, and with it the arrays. Libraries allocate outside the
        # pool, so it must give their memory back.
        with self._device():
            self.xp.get_default_memory_pool().free_all_blocks()
        return []

    @contextmanager
    def _other_lanes_idle(self) -> Iterator[None]:
        """Hold all streams but one, so that batches run one at a time."""
        with self._gathering_streams, ExitStack() as held:
            for _ in range(_STREAMS - 1):
                held.callback(self._streams.put, self._streams.get())
            yield

    def run(self, layer: Layer, views: Views, *, bytes_per_pixel: int | None = None) -> np.ndarray:
        self.announce()
        parts = self.in_batches(partial(self._run_batch, layer), views)
        if len(parts) > 1:  # later batches start at the size that fitted
            self._largest_batch = max(map(len, parts)) * math.prod(views[0][0].shape[:2])
        return np.concatenate(parts)

    def _room_for(self, views: Views, bytes_per_pixel: int | None) -> AbstractContextManager:
        return nullcontext()  # the GPU's memory is the limit, and `in_batches` keeps to it

    def upload(self, arrays: Sequence[np.ndarray]) -> Array:
        # CuPy sends from pinned memory, so stacking straight into it saves a copy.
        first, count = arrays[0], len(arrays)
        memory = self.xp.cuda.alloc_pinned_memory(count * first.nbytes)
        batch = np.ndarray((count, *first.shape), first.dtype, memory)
        return self.xp.asarray(np.stack(arrays, out=batch))

    def download(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def batch_size(self, pixels: int) -> int:
        with self._device():
            free = self.xp.cuda.runtime.memGetInfo()[0]
            free += self.xp.get_default_memory_pool().free_bytes()
        return max(1, min(free // (_STREAMS * self.bytes_per_pixel), self._largest_batch) // pixels)

    def _launch(self, name: str, threads: int, *arguments: Any, side: int = 1) -> None:
        """Run the kernel `name` on `threads` threads, compiled for patches of this `side`.

        The last argument is the output. Other arrays are made contiguous, and integers int32.
        """
        given = [
            np.int32(value) if isinstance(value, int) else self.xp.ascontiguousarray(value)
            for value in arguments[:-1]
        ]
        blocks = math.ceil(threads / _THREADS_PER_BLOCK)
        kernel = self._module(side).get_function(name)
        kernel((blocks,), (_THREADS_PER_BLOCK,), (np.int64(threads), *given, arguments[-1]))

    def _upload_shared(self, array: np.ndarray) -> Array:
        """Upload an array as 32-bit numbers, and wait for it, since other streams will read it."""
        dtype = np.int32 if array.dtype.kind == "i" else np.float32
        with self._device():
            uploaded = self.xp.asarray(np.ascontiguousarray(array, dtype))
            self.xp.cuda.get_current_stream().synchronize()
        return uploaded

    def constant(self, array: np.ndarray) -> Array:
        key = array.tobytes(), array.dtype, array.shape
        if key not in self._constants:
            self._constants.setdefault(key, self._upload_shared(array))
        return self._constants[key]

    def prepare_filters(self, filters: Sequence[np.ndarray]) -> Any:
        return FoldedBank(*map(self._upload_shared, fold_bank(filters)))

    def pooled_correlation(self, grey: Array, bank: Any, strides: Sequence[int]) -> list[Array]:
        xp, (count, height, width) = self.xp, grey.shape
        levels = grey.astype(np.uint32)
        integrals = [
            xp.cumsum(xp.cumsum(values, axis=2, dtype=np.uint32), axis=1, dtype=np.uint32)
            for values in (levels, levels * levels)
        ]
        image = grey, *integrals, height, width
        maps, bands = xp.empty((count, 4, height, width), np.float32), []
        for band, stride in enumerate(strides):
            pair = slice(2 * band, 2 * band + 2)
            filters = bank.counts[pair], bank.weights[band], bank.outside[pair], bank.radii[pair]
            self._launch("correlate_band", grey.size, *image, bank.offsets, *filters, maps)
            rows, columns = math.ceil(height / stride), math.ceil(width / stride)
            bands.append(xp.empty((count, 4, rows, columns), np.float32))
            self._launch("max_pool", bands[-1].size, maps, height, width, stride, bands[-1])
        return bands

    def prepare_patches(self, patches: np.ndarray) -> Any:
        filled = np.pad(patches, [(0, -len(patches) % _WARP), (0, 0), (0, 0), (0, 0)])
        groups = np.moveaxis(filled.reshape(-1, _WARP, *patches.shape[1:]), 1, -1)
        return self._upload_shared(groups), len(patches)

    def _match_set(self, bands: Sequence[Array], patches: Any) -> Array:
        groups, count = patches
        side = groups.shape[2]
        least = self.xp.full((len(bands[0]), count), np.inf, np.float32)
        for band in bands:
            images, _, rows, columns = band.shape
            runs, before = math.ceil(columns / _RUN), (side - 1) // 2
            pitch = _RUN * runs + 4 * math.ceil(side / 4)
            padded = self.xp.zeros((images, 4, rows + side - 1, pitch), np.float32)
            padded[:, :, before : before + rows, before : before + columns] = band
            threads = len(groups) * images * rows * runs * _WARP
            shape = images, rows, columns, pitch
            self._launch("min_distance", threads, padded, *shape, groups, count, least, side=side)
        return least

    def blur(self, planes: Array, step: int = 1) -> Array:
        *batch, height, width = planes.shape
        planes = planes.astype(np.float32, copy=False)
        out = self.xp.empty((*batch, math.ceil(height / step), math.ceil(width / step)), np.float32)
        self._launch("blur", out.size, planes, height, width, step, out)
        return out

    def opponent_levels(self, rgb: Array) -> tuple[Array, Array]:
        count, height, width, _ = rgb.shape
        planes = self.xp.empty((count, 3, height, width), np.float32)
        self._launch("opponent_colours", count * height * width, rgb, height * width, planes)
        return planes[:, 2], self.reduce(planes)

    def oriented_energy(self, planes: Array, taps: np.ndarray) -> Array:
        *batch, height, width = planes.shape
        maps = self.xp.empty((*batch, 4, height, width), np.float32)
        real_taps = self.constant(np.ascontiguousarray(taps, np.complex64).view(np.float32))
        high_pass = planes - self.blur(planes)
        self._launch("oriented_energy", planes.size, high_pass, height, width, real_taps, maps)
        return maps
