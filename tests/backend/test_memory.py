"""Large input takes bounded memory, or is refused before the work starts."""

import subprocess
import sys
import threading
import tracemalloc
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

import visctx
from tests.devices import backend_named
from visctx.backend import Backend, memory
from visctx.backend.threads import ordered_map
from visctx.datasets.samples import FileImage, Samples, file_images
from visctx.extraction.feature import Feature, parse_features
from visctx.features import early, saliency

MB = 10**6


@pytest.fixture
def limit(monkeypatch):
    """Pretend that this process may take only so many more bytes."""

    def set_to(size):
        monkeypatch.setattr(memory, "tightest_limit", lambda: memory.Limit("a limit", size, 0))

    return set_to


@contextmanager
def traced():
    """Yield a function that gives the peak of NumPy's allocations so far."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "9000000", "job/step/memory.max": "max"}),
        ("0::/outside/the/container", {"memory.max": "9000000"}),
        ("3:cpu:/\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "9000000"}),
    ],
)
def test_the_limits_of_control_groups_are_found(membership, files, tmp_path, monkeypatch):
    contents = {"self/cgroup": membership, "self/status": "RssAnon:\t 1000 kB", **files}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)

    assert memory.tightest_limit().spare == 9_000_000 - 1_024_000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_an_address_limit_bounds_the_threads_and_is_named_in_a_refusal():
    code = """
import resource, threading, time
from visctx.backend import memory, threads
size = memory._bytes_in(memory._PROC / "self/status", "VmSize") + 10**9
resource.setrlimit(resource.RLIMIT_AS, (size, size))
work = lambda k: time.sleep(0.001) or threading.get_ident()
print(len(set(threads.ordered_map(work, range(500), 200))))
memory.require(2 * 10**9, task="This", fix="do less")
"""

    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert 1 < int(done.stdout) < 8
    assert "needs about 2.0 GB of memory, but the address-space limit (ulimit -v)" in done.stderr


def test_threads_share_a_budget_side_by_side_or_in_turn(limit):
    limit(200 * MB)
    budget, pair, inside = memory.Budget(), threading.Barrier(2, timeout=30), []

    def work(need):
        with budget.reserve(need, task="This", fix="do less"):
            inside.append(need)
            pair.wait() if need < 50 * MB else threading.Event().wait(0.01)
            seen = sum(inside)
            inside.remove(need)
        return seen

    assert max(ordered_map(work, [40 * MB] * 2, 4)) == 80 * MB
    assert max(ordered_map(work, [150 * MB] * 8, 4)) == 150 * MB
    with pytest.raises(visctx.InputError, match="This needs about 300 MB"):
        work(300 * MB)


@pytest.mark.parametrize("device", ["plain", "cpu", "cuda-stand-in"])
@pytest.mark.parametrize("shape", [(301, 70, 3), (258, 131)])
def test_saliency_in_strips_and_by_channel_has_the_same_bits(device, shape, monkeypatch):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    whole = visctx.saliency(image, device=backend_named(device))

    monkeypatch.setattr(early, "_STRIP_PIXELS", 1)
    monkeypatch.setattr(saliency, "_LARGE_IMAGE", 1)

    np.testing.assert_array_equal(visctx.saliency(image, device=backend_named(device)), whole)


def test_saliency_of_a_large_image_takes_less_than_twice_the_image():
    image = cv2.resize(data.astronaut(), (4000, 4000))
    visctx.saliency(image[:64, :64], device="cpu")

    with traced() as peak:
        visctx.saliency(image, device="cpu")
        assert peak() < 2 * image.nbytes


def test_grey_levels_in_parts_are_the_same(monkeypatch):
    whole = Backend().luma(data.astronaut())

    monkeypatch.setattr("visctx.backend.plain._LUMA_PIXELS", 1000)

    np.testing.assert_array_equal(Backend().luma(data.astronaut()), whole)


@pytest.mark.parametrize(
    "describe",
    [
        lambda image: visctx.saliency(image, device="cpu"),
        lambda image: visctx.Gist(device="cpu").transform([image]),
    ],
    ids=["saliency", "extractor"],
)
def test_an_image_too_large_for_the_memory_is_refused(describe, limit):
    limit(20 * MB)

    with pytest.raises(visctx.InputError, match=r"3,000 x 2,000 pixels needs .* shrink the image"):
        describe(np.zeros((2000, 3000), np.uint8))


@pytest.fixture
def large_files(tmp_path):
    paths = [tmp_path / f"{k}.jpg" for k in range(6)]
    for k, path in enumerate(paths):
        Image.new("RGB", (2000, 2000), (40 * k, 0, 0)).save(path)
    return paths


@pytest.mark.parametrize("rows_per_image", [1, 20])
def test_large_images_are_decoded_in_turn_and_not_kept(large_files, rows_per_image, limit):
    images = file_images([path for path in large_files for _ in range(rows_per_image)])
    boxes = np.tile([0.0, 0, 2000, 2000], (len(images), 1))
    samples, features = Samples.of(images, boxes, framing="native"), parse_features("colour32,size")
    limit(100 * MB)
    visctx.Engine("cpu", cache=None).extract(samples.take(np.arange(1)), features)  # imports

    with traced() as peak:
        colours, sizes = visctx.Engine("cpu", jobs=6, cache=None).extract(samples, features)
        assert peak() < 50 * MB  # one image takes 12, and twice as much while it is decoded

    assert len(np.unique(colours[:, 0])) == 6
    np.testing.assert_allclose(sizes, np.log(2000))


def test_a_plug_in_gets_large_boxes_a_few_at_a_time(large_files, monkeypatch):
    batches = []

    class Red:
        def transform(self, images):
            batches.append(len(images))
            return [[image[0, 0, 0]] for image in images]

    monkeypatch.setattr("visctx.extraction.compute._PIXELS_PER_TASK", 5 * MB)
    samples = Samples.of(file_images(large_files), framing="whole")

    (reds,) = visctx.Engine("cpu", jobs=1, cache=None).extract(samples, [Feature(Red(), 0)])

    assert batches == [2, 2, 2]
    np.testing.assert_allclose(reds[:, 0], 40 * np.arange(6), atol=2)


def test_an_image_too_large_to_decode_is_refused_before_any_is_read(
    large_files, limit, monkeypatch
):
    Image.new("RGB", (64, 64)).save(large_files[0])
    samples = Samples.of(file_images(large_files), framing="whole")
    monkeypatch.setattr(FileImage, "load", lambda *_: pytest.fail("an image was read"))
    limit(30 * MB)

    with pytest.raises(visctx.InputError, match=r"1\.jpg, of 2,000 x 2,000 pixels, needs about"):
        visctx.Engine("cpu", jobs=1, cache=None).extract(samples, parse_features("colour32"))
