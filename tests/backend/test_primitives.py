"""Each tuned primitive against its plain form, on shapes that are awkward for tiles and vectors."""

import os
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter

import visctx
from tests.backend.stand_in import CUPY, Device, stand_in
from tests.devices import TUNED, backend_named
from visctx.backend import Backend, compiling
from visctx.backend.cpu.dft import LENGTHS, dft
from visctx.backend.cpu.simd import LANES
from visctx.backend.cuda import check_against_plain
from visctx.backend.cuda.backend import CudaBackend, kernel_source
from visctx.backend.threads import process_wide
from visctx.classify.kernel import pairwise_distances
from visctx.features.early import ORIENTATION_TAPS
from visctx.features.hmax import gabor_filters

tuned = pytest.mark.parametrize("device", TUNED)


def assert_same(device, compute, tolerance):
    """Check that ``compute(backend)`` gives the same arrays on `device` as in the plain form."""
    backends = backend_named(device), Backend()
    found, expected = ([on.download(array) for array in compute(on)] for on in backends)
    assert not compiling._reported, "the plain form has taken over, so nothing is compared"
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


@tuned
@settings(max_examples=15)
@given(st.integers(22, 100), st.integers(22, 100), st.integers(1, 12), st.sampled_from([2, 256]))
def test_pooled_correlation(device, height, width, stride, levels):
    images = np.random.default_rng(height).integers(levels, size=(2, height, width), dtype=np.uint8)
    images[1, : height // 2] = 255
    filters = [gabor_filters(size) for size in (5, 9, 21, 13)]

    assert_same(
        device,
        lambda on: on.pooled_correlation(
            on.upload(images), on.prepare_filters(filters), [stride, 5]
        ),
        1e-5,
    )


@tuned
def test_one_dim_pixel_in_a_black_hole_in_a_large_white_image(device):
    image = np.full((1, 330, 330), 255, np.uint8)  # its summed squares pass 2^32
    image[0, 270:320, 270:320], image[0, 295, 295] = 0, 1
    filters = [gabor_filters(size) for size in (7, 37)]

    assert_same(
        device,
        lambda on: on.pooled_correlation(on.upload(image), on.prepare_filters(filters), [4]),
        1e-5,
    )


@tuned
@settings(max_examples=15)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([4, 7, 16]), st.integers(1, 40))
@example(200, 180, 16, 3)
@example(9, 40, 30, 2)
@example(9, 40, 66, 2)
def test_min_distances(device, rows, columns, side, count):
    rng = np.random.default_rng(rows)
    bands = [rng.random((2, 4, *shape), np.float32) for shape in ((rows, columns), (3, 5))]
    bands[0][1, :, : 3 * rows // 4] = 0
    patches = rng.random((count, 4, side, side), np.float32)
    patches[0] *= 0.01
    patches[-1] = patches[len(patches) // 2]

    assert_same(
        device,
        lambda on: [on.min_distances([on.upload(b) for b in bands], [on.prepare_patches(patches)])],
        1e-5,
    )


def test_the_fft_of_every_length_is_numpys():
    @compiling.tuned
    def transform(points, out):
        dft(points, 0, 2 * LANES, out, 0, len(points))

    for length in LENGTHS:
        points = np.random.default_rng(length).random((length, 2, LANES), np.float32)
        out = np.empty_like(points)

        transform(points, out)

        expected = np.fft.fft(points[:, 0] + 1j * points[:, 1].astype(float), axis=0)
        np.testing.assert_allclose(out[:, 0] + 1j * out[:, 1], expected, atol=2e-5)


def test_the_largest_response_of_the_largest_filters_does_not_overflow():
    filters = [gabor_filters(size) for size in (37, 127)]
    images = np.zeros((4, 140, 140), np.uint8)
    images[:2, 5:42, 5:42] = 255 * (filters[0][:2] > filters[0][:2, :1, :1])
    images[2:, 5:132, 5:132] = 255 * (filters[1][:2] > filters[1][:2, :1, :1])

    assert_same(
        "cpu",
        lambda on: on.pooled_correlation(on.upload(images), on.prepare_filters(filters), [4]),
        2e-5,
    )


def test_near_ties_are_resolved_exactly_beside_a_strong_response():
    rng = np.random.default_rng(0)
    band = 1e-3 * rng.random((1, 4, 60, 60), np.float32)
    band[:, :, :20] = 1
    patches = 1e-3 * rng.random((20, 4, 4, 4), np.float32)
    cpu, windows = backend_named("cpu"), Backend().sliding_windows(band, 4).astype(float)

    found = cpu.min_distances([band], [cpu.prepare_patches(patches)])

    expected = [((windows - patch) ** 2).sum(axis=(3, 4, 5)).min() for patch in patches]
    np.testing.assert_allclose(found[0], expected, rtol=1e-6)


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.integers(0, 300)] * 2, st.integers(0, 60)), min_size=3, max_size=3))
def test_hmax_of_an_image_is_the_same_after_one_that_is_nearly_alike(squares):
    rng = np.random.default_rng(0)
    background = rng.integers(256, size=(290, 310), dtype=np.uint8)
    background[:, :150] = 90
    images = [background.copy() for _ in squares]
    for image, (top, left, side) in zip(images, squares, strict=True):
        image[top : top + side, left : left + side] = rng.integers(256)
    hmax = visctx.Hmax(patches_per_size=4, device="cpu", jobs=1).fit([background[::-1, ::-1]])

    together = hmax.transform(images)

    np.testing.assert_array_equal(together, [hmax.transform([image])[0] for image in images])


@tuned
@given(st.integers(1, 70), st.integers(1, 70))
def test_pyramid_steps(device, height, width):
    rgb = np.random.default_rng(height).integers(256, size=(2, height, width, 3), dtype=np.uint8)

    def compute(on):
        intensity, level = on.opponent_levels(on.upload(rgb))
        coarse = on.reduce(on.reduce(level))
        results = [intensity, level, coarse, on.centre_surround(level, coarse, factor=4)]
        results += [on.blur(level), on.oriented_energy(intensity, ORIENTATION_TAPS)]
        if min(height, width) >= 8:
            results += [on.cell_means(level), on.oriented_cell_means(intensity, ORIENTATION_TAPS)]
        return results

    assert_same(device, compute, 2e-4)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 45))
def test_max_filter_is_scipys(rows, columns, radius):
    maps = np.random.default_rng(rows).random((2, rows, columns), np.float32)

    expected = maximum_filter(maps, size=(1, 2 * radius + 1, 2 * radius + 1), mode="nearest")

    np.testing.assert_array_equal(Backend().max_filter(maps, radius), expected)


@tuned
def test_the_kernel_matrix(device):
    values = np.random.default_rng(0).normal(size=(600, 9)).astype(np.float32)

    distances = pairwise_distances(values, 2, backend_named(device))

    np.testing.assert_allclose(distances, ((values[:, None] - values) ** 2).sum(axis=2), atol=1e-4)
    np.testing.assert_array_equal(distances, distances.T)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_kernels_for_another_processor_are_right_and_the_same_when_cached(tmp_path):
    older = os.environ | {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": "+sse2,+avx,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    code = (
        "import visctx, zlib; from skimage import data; from visctx.backend.cpu.simd import LANES\n"
        "images = [data.astronaut(), data.camera()]\n"
        "hmax = visctx.Hmax(patches_per_size=50).fit(images)\n"
        "print(LANES, [zlib.crc32(e.transform(images).tobytes()) for e in (hmax, visctx.Gist())])"
    )
    golden = [sys.executable, "-m", "pytest", "-q", "tests/features/test_golden.py", "-k", "cpu"]

    fresh, cached = (
        subprocess.check_output([sys.executable, "-c", code], env=older) for _ in range(2)
    )
    run = subprocess.run(golden, env=older, capture_output=True, text=True)

    assert fresh == cached and fresh.startswith(b"8 ") and list(tmp_path.rglob("*.nbc"))
    assert "30 passed" in run.stdout, run.stdout


@pytest.mark.parametrize(
    "operation",
    [
        lambda xp, device, other: device + other,
        lambda xp, device, other: other * device,
        lambda xp, device, other: xp.concatenate([device, other]),
        lambda xp, device, other: xp.add(device, device, out=other),
    ],
)
def test_the_stand_in_refuses_to_mix_host_and_device(operation):
    xp = stand_in()
    on_device = xp.asarray(np.ones(3))

    operation(xp, on_device, xp.asarray(np.ones(3)))  # valid when both are on the device
    with pytest.raises(TypeError, match="a host array has reached a device operation"):
        operation(xp, on_device, np.ones(3))


def test_the_stand_in_keeps_device_arrays_from_the_host():
    on_device = stand_in().asarray(np.ones(3))

    with pytest.raises(TypeError, match="a device array has reached NumPy"):
        np.concatenate([on_device, on_device])
    with pytest.raises(TypeError, match="a device value steers the host"):
        bool(on_device.sum() > 0)


@pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
def test_later_batches_upload_nothing_but_their_images():
    xp, uploads = stand_in(), []
    asarray = xp._own["asarray"]
    xp._own["asarray"] = lambda array: uploads.append(array.shape) or asarray(array)
    gist, images = visctx.Gist(device=CudaBackend(xp), jobs=1), [np.ones((64, 70, 3), np.uint8)]
    gist.transform(images)
    uploads.clear()

    gist.transform(images)

    assert uploads == [(1, 64, 70, 3)]


def test_gpu_batches_follow_the_free_memory():
    small, large = (CudaBackend(stand_in(free)).batch_size(256**2) for free in (2**20, 2**32))

    assert small == 1 and large > 100


def test_a_gpu_other_than_the_first_serves_every_thread():
    backend_named("cuda-stand-in")  # skips without a compiler
    with Device(1):
        backend = CudaBackend(stand_in())
    images = list(np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8))
    small = {"patch_sizes": (4,), "patches_per_size": 3, "filter_sizes": (7, 9), "jobs": 2}

    def results(device):
        hmax = visctx.Hmax(**small, device=device).fit(images)
        return [hmax.transform(images), hmax.s2(images[0])[0], hmax.c1(images[0])[0]]

    for found, expected in zip(results(backend), results("cpu"), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_setting_of_the_process_lasts_until_its_last_user_leaves():
    events = []

    @process_wide
    def setting():
        events.append("changed")
        yield
        events.append("restored")

    first, second = setting(), setting()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert events == ["changed"]
    second.__exit__(None, None, None)
    assert events == ["changed", "restored"]


def test_a_gpu_that_computes_wrongly_fails_its_check(monkeypatch):
    backend = backend_named("cuda-stand-in")
    check_against_plain(backend)

    monkeypatch.setattr(backend, "reduce", lambda planes: backend.blur(planes, step=2) * 1.01)
    with pytest.raises(ArithmeticError):
        check_against_plain(backend)


@pytest.mark.skipif(CUPY is None, reason="CuPy is not installed")
@pytest.mark.parametrize("side", [4, 8, 12, 16])
def test_nvrtc_compiles_the_kernels(side):
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(kernel_source(side), "kernels.cu", (), ())
    nvrtc.compileProgram(program, ["--gpu-architecture=sm_90"])

    assert b"min_distance" in nvrtc.getCUBIN(program)


def test_asking_for_a_missing_gpu_says_what_to_install(monkeypatch):
    from visctx.backend.cuda import open_gpu

    monkeypatch.setitem(sys.modules, "cupy", None)

    assert open_gpu(required=False) is None
    with pytest.raises(visctx.InputError, match="cupy-cuda12x"):
        open_gpu(required=True)
