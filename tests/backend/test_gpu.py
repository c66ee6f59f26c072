"""The GPU's self-check, its notice and its shortage of memory, on the stand-in for CuPy."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import visctx
from tests.backend import stand_in as device
from tests.devices import backend_named
from visctx.backend import cuda, select
from visctx.backend.cuda.backend import CudaBackend
from visctx.classify.kernel import DistancesTo, pairwise_distances
from visctx.features.spin import spin

IMAGES = list(np.random.default_rng(0).integers(256, size=(7, 64, 64, 3), dtype=np.uint8))


@pytest.fixture
def gpu():
    backend_named("cuda-stand-in")  # skips without a compiler
    return CudaBackend(device.stand_in())


@pytest.fixture
def observe(monkeypatch):
    return lambda observer: monkeypatch.setattr(device, "OBSERVERS", [observer])


def test_the_check_makes_every_kind_of_library_call_that_a_run_makes(gpu, observe):
    checked, used = set(), set()
    observe(lambda *call: checked.add(call))
    cuda.check_against_plain(gpu)

    observe(lambda *call: used.add(call))
    small = {"patch_sizes": (4,), "patches_per_size": 3, "filter_sizes": (7, 9)}
    hmax = visctx.Hmax(**small, device=gpu).fit(IMAGES)
    for extractor in (hmax, visctx.Gist(device=gpu), visctx.Spin(device=gpu)):
        extractor.transform(IMAGES[:1])
    hmax.s1(IMAGES[0]), hmax.s2(IMAGES[0]), visctx.saliency(IMAGES[0], device=gpu)
    for dtype in (np.float32, np.float64):
        DistancesTo(np.ones((3, 4), dtype), gpu)(np.ones((2, 4), dtype))

    assert {library for library, _, _ in used} == {"NVRTC", "cuBLAS", "cuFFT", "Thrust"}
    assert {call for call in used - checked if call[0] != "NVRTC"} == set()


@pytest.mark.parametrize("missing", ["NVRTC", "cuBLAS", "cuFFT", "Thrust"])
def test_a_missing_library_is_named_before_any_work(missing, gpu, observe, monkeypatch, caplog):
    def load(library, *_):
        if library == missing:
            raise ImportError("cannot open shared object file")

    monkeypatch.setitem(sys.modules, "cupy", gpu.xp)
    monkeypatch.setitem(sys.modules, "cupy.cuda", SimpleNamespace())
    assert cuda.open_gpu(required=True).description == "GPU 0 (Stand-in)"
    observe(load)

    assert cuda.open_gpu(required=False) is None
    assert missing in caplog.text and "Using the CPU" in caplog.text
    with pytest.raises(visctx.InputError, match=missing):
        cuda.open_gpu(required=True)


@pytest.mark.parametrize(
    "error",
    [
        MemoryError("Out of memory allocating 1,024 bytes"),
        RuntimeError("CUFFT_ALLOC_FAILED"),
        RuntimeError("CUBLAS_STATUS_ALLOC_FAILED"),
        RuntimeError("cudaErrorMemoryAllocation: out of memory"),
    ],
)
def test_running_out_of_memory_halves_the_batch(error, gpu):
    views, sizes = [visctx.Spin()._preprocess(image) for image in IMAGES], []

    def two_at_most(pairs, backend):
        sizes.append(len(pairs) // 2)
        if sizes[-1] > 2:
            raise error
        return spin(pairs, backend)

    values = gpu.run(two_at_most, views)

    assert sizes == [7, 3, 1, 2, 4, 2, 2]
    assert gpu.batch_size(64 * 64) == 2
    np.testing.assert_allclose(values, visctx.Spin(device=gpu).transform(IMAGES), atol=1e-5)


def test_extractors_halve_their_batches(gpu, monkeypatch):
    upload = gpu.upload

    def two_at_most(arrays):
        if len(arrays) > 2:
            raise MemoryError
        return upload(arrays)

    monkeypatch.setattr(gpu, "upload", two_at_most)

    found, expected = (visctx.Gist(device=on, jobs=1).transform(IMAGES) for on in (gpu, "cpu"))

    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_kernel_matrix_halves_its_batches(gpu, monkeypatch):
    values = np.random.default_rng(0).normal(size=(600, 9)).astype(np.float32)
    distances = gpu.squared_distances

    def hundred_at_most(rows, *others):
        if len(rows) > 100:
            raise MemoryError
        return distances(rows, *others)

    monkeypatch.setattr(gpu, "squared_distances", hundred_at_most)

    found, expected = pairwise_distances(values, 2, gpu), pairwise_distances(values, 2)

    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_batch_of_one_is_tried_alone_and_then_refused(gpu):
    idle_streams = []

    def never_fits(images, backend):
        idle_streams.append(gpu._streams.qsize())
        raise MemoryError

    with pytest.raises(visctx.InputError, match=r"GPU 0 .* --device cpu"):
        gpu.run(never_fits, [IMAGES[:1]])
    assert idle_streams == [2, 0]

    with ThreadPoolExecutor(6) as pool:  # threads that all want the GPU alone do not deadlock
        runs = [pool.submit(gpu.run, never_fits, [IMAGES[:1]]) for _ in range(24)]
    assert all(isinstance(run.exception(), visctx.InputError) for run in runs)


def test_other_errors_are_not_taken_for_a_shortage(gpu):
    def broken(images, backend):
        raise RuntimeError("cudaErrorIllegalAddress")

    with pytest.raises(RuntimeError, match="IllegalAddress"):
        gpu.run(broken, [IMAGES[:1]] * 4)


def test_the_device_is_named_once_and_only_when_it_computes(gpu, tmp_path, caplog):
    caplog.set_level(logging.INFO, "visctx")
    toys = visctx.render_dataset(tmp_path / "toys", classes=2, items=2, backgrounds=4, views=1)

    def notices(features, device):
        caplog.clear()
        visctx.extract(toys, features=features, engine=visctx.Engine(device))
        return [text for text in caplog.messages if text.startswith("Computing")]

    select.cache_clear()
    assert notices("colour64", gpu) == ["Computing features on the CPU."]
    assert notices("colour32,gist64", gpu) == ["Computing features on GPU 0 (Stand-in)."]
    assert notices("gist72", gpu) == []
    select.cache_clear()
    assert notices("gist64", "cpu") == []  # all rows are in the cache
