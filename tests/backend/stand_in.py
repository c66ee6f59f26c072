"""A strict stand-in for CuPy, so that the GPU path runs on a machine without one.

Device arrays refuse to meet host arrays or those of another device, only names that CuPy also has
are allowed (if it is installed to ask), and CUDA kernels are compiled as C++ and run thread by
thread. It notes which CUDA library CuPy would call for each operation, and can lack one.
"""

import contextlib
import ctypes
import importlib.util
import operator
import re
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

CUPY = importlib.import_module("cupy") if importlib.util.find_spec("cupy") else None


_THREAD = threading.local()


class Device(contextlib.AbstractContextManager):
    """As in CuPy, each thread has its own current device, which starts as 0."""

    def __init__(self, number=None):
        self.compute_capability = "90"
        self.id = getattr(_THREAD, "device", 0) if number is None else number

    def __enter__(self):
        self._before, _THREAD.device = Device().id, self.id

    def __exit__(self, *error):
        _THREAD.device = self._before


class Stream(contextlib.nullcontext):
    def __init__(self):
        super().__init__()
        self._device = Device().id

    def synchronize(self):
        assert self._device == Device().id, "the stream belongs to another device"


def to_host(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array has reached a device operation")
    if isinstance(value, list | tuple):
        return type(value)(map(to_host, value))
    if not isinstance(value, DeviceArray):
        return value
    assert value.home == Device().id, "the array lies on another device"
    return value.data


def to_device(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    return value


# The operations for which CuPy calls a library. It compiles all others with NVRTC, or uses CUB.
_LIBRARIES = {
    "cuBLAS": {"matmul", "dot", "tensordot", "inner", "vdot"},
    "cuFFT": set(np.fft.__all__),
    "cuSOLVER": set(np.linalg.__all__) - {"matmul", "tensordot", "outer", "norm"},
    "Thrust": {"sort", "argsort", "lexsort", "unique", "median", "partition", "argpartition"},
}
#: Functions that see (library, operation, dtype) for each operation, and may raise.
OBSERVERS = []


def _observe(operation, arguments):
    library = next((name for name, own in _LIBRARIES.items() if operation in own), "NVRTC")
    dtypes = [value.data.dtype.name for value in arguments if isinstance(value, DeviceArray)]
    for observer in OBSERVERS:
        observer(library, operation, dtypes[0] if dtypes else None)


def on_device(function):
    def call(*args, **kwargs):
        _observe(getattr(function, "__name__", ""), args)
        return to_device(function(*to_host(args), **{k: to_host(v) for k, v in kwargs.items()}))

    return call


class DeviceArray:
    __array_ufunc__ = None

    def __init__(self, data):
        self.data, self.home = data, Device().id

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array has reached NumPy")

    def __bool__(self):
        raise TypeError("a device value steers the host, which stalls the stream")

    def __len__(self):
        return len(self.data)

    def __getattr__(self, name):
        if name.startswith("__"):  # NumPy would read the data through __array_interface__
            raise AttributeError(name)
        if CUPY:
            getattr(CUPY.ndarray, name)
        found = getattr(self.data, name)
        return on_device(found) if callable(found) else to_device(found)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    _apply = getattr(operator, _name)
    setattr(DeviceArray, f"__r{_name}__", on_device(lambda a, b, apply=_apply: apply(b, a)))
    setattr(DeviceArray, f"__{_name}__", on_device(_apply))
for _name in ("gt", "ge", "lt", "le", "neg", "abs", "getitem", "setitem", "iadd"):
    setattr(DeviceArray, f"__{_name}__", on_device(getattr(operator, _name)))

_PRELUDE = """
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
using std::abs; using std::max; using std::min;
#define __global__
#define __device__
static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;
struct float4 { float x, y, z, w; };
static int __float_as_int(float value) { int bits; std::memcpy(&bits, &value, 4); return bits; }
static void atomicMin(int *at, int value) { *at = min(*at, value); }
template <class... A, std::size_t... K>
void call(void (*kernel)(A...), void **values, std::index_sequence<K...>) {
  kernel(*(A *)values[K]...);
}
template <class... A>
int launch(void (*kernel)(A...), unsigned blocks, unsigned size, void **values, int *sizes,
           int count) {
  int wanted[] = {sizeof(A)...};
  if (count != sizeof...(A) || !std::equal(sizes, sizes + count, wanted)) return 1;
  blockDim.x = size;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < size; ++threadIdx.x)
      call(kernel, values, std::index_sequence_for<A...>());
  return 0;
}
"""
_SCRATCH = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


@cache
def _library(code):
    entries = [
        f'extern "C" int run_{name}(unsigned b, unsigned s, void **v, int *z, int n) '
        f"{{ return launch({name}, b, s, v, z, n); }}"
        for name in re.findall(r"^KERNEL (\w+)", code, re.MULTILINE)
    ]
    path = Path(_SCRATCH.name) / f"{abs(hash(code))}.so"
    command = ["c++", "-x", "c++", "-std=c++17", "-O2", "-shared", "-fPIC", "-o", path, "-"]
    subprocess.run(command, input="\n".join([_PRELUDE, code, *entries]), text=True, check=True)
    return ctypes.CDLL(str(path))


def _kernel(code, name):
    def launch(grid, block, arguments):
        _observe(name, ())
        cells = []
        for value in to_host(arguments):
            if isinstance(value, np.ndarray):
                assert value.flags.c_contiguous and value.dtype.itemsize <= 4
                value = np.uintp(value.ctypes.data)
            assert isinstance(value, np.generic), "CuPy would pass a Python number as 64 bits"
            cells.append(np.array(value))
        places = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        sizes = (ctypes.c_int * len(cells))(*(cell.itemsize for cell in cells))
        failed = getattr(_library(code), f"run_{name}")(*grid, *block, places, sizes, len(cells))
        assert not failed, f"the arguments do not fit {name}"

    return launch


class Namespace:
    def __init__(self, host=np, real=CUPY, **own):
        self._host, self._real, self._own = host, real, own

    def __getattr__(self, name):
        real = self._real and getattr(self._real, name)
        if name in self._own:
            return self._own[name]
        found = getattr(self._host, name)
        return on_device(found) if callable(found) else Namespace(found, real)


def stand_in(free_bytes=2**28):
    cuda = Namespace(
        None,
        CUPY and CUPY.cuda,
        Device=Device,
        Stream=Stream,
        alloc_pinned_memory=bytearray,
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        runtime=Namespace(
            None,
            CUPY and CUPY.cuda.runtime,
            memGetInfo=lambda: (free_bytes, 2**33),
            getDeviceProperties=lambda number: {"name": b"Stand-in"},
        ),
    )
    return Namespace(
        asarray=lambda value: (
            value if isinstance(value, DeviceArray) else DeviceArray(np.array(value))
        ),
        asnumpy=lambda value: np.array(value.data),
        cuda=cuda,
        get_default_memory_pool=lambda: Namespace(
            None, CUPY and CUPY.cuda.MemoryPool, free_bytes=lambda: 0, free_all_blocks=lambda: None
        ),
        RawModule=lambda code: SimpleNamespace(get_function=lambda name: _kernel(code, name)),
    )
