"""Time HMAX, Gist and saliency beside their peers, in one run.

    python benchmarks/features.py [--images DIR] [--device cuda] [--pytorch-hmax DIR]

The peers are not part of this project. Give the folder of a checkout of pytorch_hmax, of
jevoisbase with --jevois, and of pySaliencyMap with --pysaliencymap. Every figure is the median of
several rounds over a batch of real windows, after a warm-up, with the implementations taking turns.
"""

import argparse
import ctypes
import importlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from scipy.io import savemat
from skimage import data

import visctx
from visctx.backend import Backend, select
from visctx.backend.threads import core_count
from visctx.formats.images import list_images

ROUNDS = 5


def windows(images, side, count):
    """Return `count` random square crops."""
    rng, usable = np.random.default_rng(0), [i for i in images if min(i.shape[:2]) >= side]
    crops = []
    for k in range(count):
        image = usable[k % len(usable)]
        top, left = rng.integers(np.array(image.shape[:2]) - side + 1)
        crops.append(np.ascontiguousarray(image[top : top + side, left : left + side]))
    return crops


def compare(title, candidates):
    """Time each named (function, windows) pair. Print and return its milliseconds per window."""
    times = {name: [] for name in candidates}
    for _ in range(ROUNDS + 1):
        for name, (function, batch) in candidates.items():
            time.sleep(0.2)  # the previous call's BLAS or OpenMP threads spin for a while
            start = time.perf_counter()
            function(batch)  # results are host arrays, so a GPU has finished
            times[name].append(1000 * (time.perf_counter() - start) / len(batch))
    medians = {name: statistics.median(own[1:]) for name, own in times.items()}
    print(title)
    for name, ms in medians.items():
        print(f"  {name:32}{ms:9.2f} ms {ms / next(iter(medians.values())):8.1f}x")
    return medians


def load_peer(folder, module):
    sys.path.insert(0, folder)
    return importlib.import_module(module)


def pytorch_hmax(folder, patches, device):
    """Return a function that computes C2 with pytorch_hmax, on the same dictionary."""
    import torch

    cells = np.empty((1, len(patches)), object)
    for k, own in enumerate(patches):
        cells[0, k] = own.transpose(1, 3, 2, 0).reshape(-1, len(own))
    sizes = np.array([(*own.shape[2:], 4, len(own)) for own in patches]).T
    with tempfile.TemporaryDirectory() as scratch:
        savemat(f"{scratch}/patches.mat", {"patches": cells, "patchSizes": sizes})
        network = load_peer(folder, "hmax").HMAX(f"{scratch}/patches.mat").to(device)
    # Without AVX-512, PyTorch is many times slower if a convolution does its own wide padding.
    for convolution in (own for unit in network.s1_units for own in (unit.gabor, unit.uniform)):
        pad = torch.nn.ZeroPad2d(convolution.kernel_size[0] // 2)
        convolution.padding = (0, 0)
        convolution.register_forward_pre_hook(lambda _, images, pad=pad: pad(*images))
    torch.set_num_threads(core_count(None))
    torch.backends.cudnn.allow_tf32 = False  # TF32 keeps only three digits

    def run(batch):
        grey = torch.from_numpy(Backend().luma(np.array(batch))[:, None] / np.float32(255))
        with torch.inference_mode():
            return network(grey.to(device)).flatten(1).cpu().numpy() ** 2

    return run


def jevois_gist(folder):
    """Compile the C Gist of a checkout of jevoisbase for this processor, and return a function."""
    sources = Path(folder, "src/Components/Saliency").glob("env_*.c")
    driver = Path(__file__).with_name("jevois_gist.c")
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["-O3", "-march=native", "-DNDEBUG", "-shared", "-fPIC", f"-I{folder}/include"]
        subprocess.run(["cc", *flags, driver, *sources, "-o", f"{scratch}/gist.so"], check=True)
        library = ctypes.CDLL(f"{scratch}/gist.so")

    def run(batch):
        values = np.zeros((len(batch), 42 * 16), np.uint8)
        for image, own in zip(batch, values, strict=True):
            assert library.gist(image.ctypes, len(image), own.ctypes) == len(own)
        return values

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="a folder; by default scikit-image's")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--pytorch-hmax")
    parser.add_argument("--pysaliencymap")
    parser.add_argument("--jevois")
    args = parser.parse_args()
    images = [data.astronaut(), data.coffee(), data.chelsea()]
    if args.images:
        images = [visctx.read_image(path) for path in list_images(args.images)[::16]]
    on_gpu = select(args.device).name == "cuda"
    tight, wide = (windows(images, side, 2048 if on_gpu else 64) for side in (256, 512))
    cores = f"visctx, {'GPU' if on_gpu else f'{core_count(None)} cores'}"

    hmax = visctx.Hmax(device=args.device).fit(tight[::-1])
    one_core = visctx.Hmax(hmax.patches_, device="cpu", jobs=1)
    candidates = {
        cores: (hmax.transform, tight),
        "visctx, 1 core": (one_core.transform, tight[:32]),
        "  of which S1 and C1": (lambda batch: [one_core.c1(image) for image in batch], tight[:32]),
    }
    if args.pytorch_hmax:
        peer = pytorch_hmax(args.pytorch_hmax, hmax.patches_, "cuda" if on_gpu else "cpu")
        candidates["pytorch_hmax, all cores or GPU"] = peer, tight[: 32 if on_gpu else 4]
        # The peer adds a row and a column to bands whose stride divides the side. None divides 251.
        same = [image[:251, :251] for image in tight[:2]]
        ours = hmax.transform(same)
        print(
            f"Largest difference from the peer: {(abs(peer(same) - ours) / (1 + ours)).max():.1e}"
        )
    compare("HMAX, 256 x 256, 1,000 patches", candidates)

    candidates = {
        "visctx, 1 core": (visctx.Gist(device="cpu", jobs=1).transform, wide[:64]),
        cores: (visctx.Gist(device=args.device).transform, wide),
        "SalGist, 1 core": (visctx.SalGist(device="cpu", jobs=1).transform, wide[:64]),
        f"SalGist, {cores}": (visctx.SalGist(device=args.device).transform, wide),
    }
    if args.jevois:
        candidates["JeVois, 1 core"] = jevois_gist(args.jevois), wide[:64]
    compare("Gist, 512 x 512", candidates)

    cv2.setNumThreads(1)
    candidates = {
        "visctx": (lambda batch: [visctx.saliency(i, device=args.device) for i in batch], wide[:16])
    }
    if args.pysaliencymap:
        model = load_peer(args.pysaliencymap, "pySaliencyMap").pySaliencyMap
        cv2.waitKey = lambda delay: None  # it would sleep for 10 ms, and needs a display
        # A new model per image, since it would otherwise compute motion between them.
        candidates["pySaliencyMap"] = (
            lambda batch: [model(512, 512).SMGetSM(i) for i in batch],
            wide[:16],
        )
    compare("Saliency, 512 x 512, 1 core", candidates)


main()
