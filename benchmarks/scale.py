"""Time every feature through the command line and through Python, on small and large inputs.

    python benchmarks/scale.py WORK [WORD ...]      only the cases whose names have one of the words

Each measurement is a process of its own with an empty cache, and for "warm" a second one with the
cache that the first left. The command line's time includes starting; Python's is that of the call,
after the imports. Memory is the process's peak, where the system reports it.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from probe import VISCTX, measure
from skimage import data

import visctx
from visctx.formats.images import write_image

WORK, WORDS = Path(sys.argv[1]).resolve(), sys.argv[2:]
PHOTO = data.astronaut()


def folder(count, side, classes=1):
    """Different crops of one image, in a folder per class."""
    root, rng = WORK / f"images-{count}-{side}-{classes}", np.random.default_rng(0)
    for k in range(0 if root.exists() else count):
        label = k % classes
        top, left = np.array(divmod(label, 11)) * 25 + rng.integers(60, size=2)
        crop = PHOTO[top : top + rng.integers(150, 200), left : left + rng.integers(150, 200)]
        write_image(root / f"class{label}" / f"{k}.jpg", cv2.resize(crop, (side, side)))
    return root


def labelled(count, classes):
    images = folder(count, 128, classes)
    return visctx.import_dataset(images, WORK / f"set-{count}-{classes}", groups="none").folder


def annotated(images, objects):
    rng, lines = np.random.default_rng(0), ["image,label,x,y,width,height"]
    for path in sorted(folder(images, 2000).rglob("*.jpg")):
        corners = rng.integers(1800, size=(objects, 2))
        lines += [f"{path},{k % 2},{x},{y},150,100" for k, (x, y) in enumerate(corners)]
    (WORK / "boxes.csv").write_text("\n".join(lines), encoding="utf-8")
    target = WORK / f"boxes-{objects}"
    return visctx.import_dataset(WORK / "boxes.csv", target, test_fraction=0, groups="none").folder


def outlined(images):
    """Two classes of triangles, one in a corner of each image."""
    paths = sorted(folder(images, 1000).rglob("*.jpg"))
    outline = {"bbox": [40, 40, 80, 80], "segmentation": [[40, 40, 120, 60, 70, 120]]}
    content = {
        "images": [{"id": k, "file_name": str(path)} for k, path in enumerate(paths)],
        "annotations": [
            {"image_id": k, "category_id": k % 2, **outline} for k in range(len(paths))
        ],
    }
    (WORK / "outlines.json").write_text(json.dumps(content), encoding="utf-8")
    return visctx.import_dataset(
        WORK / "outlines.json", WORK / f"outlined-{images}", groups="none"
    ).folder


def model():
    if not (WORK / "model").exists():
        dataset = visctx.Dataset.open(labelled(100, 2))
        visctx.train(dataset, preset="paper", engine=visctx.Engine(cache=None)).save(WORK / "model")
    return WORK / "model"


def opened(source):
    return f"visctx.Dataset.open(r'{source}')"


def loaded():
    return f"visctx.Model.load(r'{model()}')"


def extract(source, features="hmax256,gist512", patches=1000):
    call = f"visctx.extract(r'{source}', features='{features}', patches={patches})"
    return ["extract", source, "--features", features, "--patches", patches], call


def train(source, preset):
    call = f"visctx.train({opened(source)}, preset='{preset}')"
    return ["train", source, WORK / "trained", "--preset", preset], call


def predict(source):
    return ["predict", model(), source], f"visctx.predict({loaded()}, [r'{source}'])"


def evaluate(source):
    call = f"visctx.evaluate({loaded()}, {opened(source)}, split='all').to_dict()"
    return ["evaluate", model(), source, "--split", "all"], call


def export(source):
    call = f"visctx.export_libsvm({loaded()}, r'{WORK / 'exported'}', {opened(source)})"
    return ["export", model(), "--dataset", source, "--out", WORK / "exported"], call


def imported(source):
    call = f"visctx.import_dataset(r'{source}', r'{WORK / 'imported'}')"
    return ["dataset", "import", source, WORK / "imported"], call


def compose(source):
    call = f"visctx.compose_dataset({opened(source)}, r'{WORK / 'composed'}')"
    return ["dataset", "compose", source, WORK / "composed"], call


def show(source):
    return ["dataset", "show", source, "--out", WORK / "sheet.png"], None


def experiment(views):
    source = visctx.render_dataset(WORK / f"drawn-{views}", items=4, backgrounds=4, views=views)
    settings = "visctx.Settings(experiments='p-context', features='gist256', draws=1)"
    study = f"visctx.run_study({opened(source.folder)}, {settings})"
    options = "--features", "gist256", "--draws", 1, "--out", WORK / "report"
    call = f"visctx.write_report({study}, r'{WORK / 'report'}')"
    return ["experiment", "p-context", source.folder, *options], call


CASES = {
    "--help": lambda: (["--help"], None),
    "predict 1 image of 64 px": lambda: predict(folder(1, 64)),
    "predict 1 image of 4,000 px": lambda: predict(folder(1, 4000)),
    "import 1,000 images": lambda: imported(folder(1000, 64, 2)),
    "import 10,000 images": lambda: imported(folder(10_000, 64, 2)),
    "extract gist256, 1 image": lambda: extract(folder(1, 64), "gist256"),
    "extract gist256, 1,000 images": lambda: extract(folder(1000, 64, 2), "gist256"),
    "extract gist256, 10,000 images": lambda: extract(folder(10_000, 64, 2), "gist256"),
    "extract 10 images of 4,000 px": lambda: extract(folder(10, 4000)),
    **{
        f"extract hmax{side}, 50 images": lambda side=side: extract(folder(50, 720), f"hmax{side}")
        for side in (256, 512, 720)
    },
    **{
        f"extract {n:,} patches, 50 images": lambda n=n: extract(folder(50, 720), "hmax256", n)
        for n in (100, 4000)
    },
    "extract 100 objects, 100 images": lambda: extract(annotated(100, 1)),
    "extract 100 objects, 1 image": lambda: extract(annotated(1, 100)),
    "train paper, 2 classes, 404 rows": lambda: train(labelled(505, 2), "paper"),
    "train paper, 101 classes, 404 rows": lambda: train(labelled(505, 101), "paper"),
    "train tuned, 101 classes, 404 rows": lambda: train(labelled(505, 101), "tuned"),
    "predict 100 images": lambda: predict(folder(100, 128, 2)),
    "predict 1,000 images": lambda: predict(folder(1000, 64, 2)),
    "evaluate 1,000 rows": lambda: evaluate(labelled(1000, 2)),
    "evaluate 100 rows": lambda: evaluate(labelled(100, 2)),
    "export 100 rows": lambda: export(labelled(100, 2)),
    "export 1,000 rows": lambda: export(labelled(1000, 2)),
    "show, of 1,000 rows": lambda: show(labelled(1000, 2)),
    "show, of 10,000 rows": lambda: show(labelled(10_000, 2)),
    "compose from 60 images": lambda: compose(outlined(60)),
    "compose from 600 images": lambda: compose(outlined(600)),
    "experiment p-context, 320 rows": lambda: experiment(2),
    "experiment p-context, 3,200 rows": lambda: experiment(20),
}

TIMED = """
import time, visctx
visctx.extract, visctx.train, visctx.predict, visctx.evaluate, visctx.write_report
start = time.perf_counter()
{}
print(format(time.perf_counter() - start, ".2f"))
"""


def main():
    WORK.mkdir(parents=True, exist_ok=True)
    print("| Case | Command, s | Warm, s | Python, s | Memory, MB |\n|---|--:|--:|--:|--:|")
    for name, prepare in CASES.items():
        if not WORDS or any(word in name for word in WORDS):
            arguments, call = prepare()
            with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
                command, fresh = (os.environ | {"VISCTX_CACHE": cache} for cache in (first, second))
                cold, warm = (measure(VISCTX, *arguments, env=command) for _ in range(2))
                python = measure(TIMED.format(call), env=fresh).output.strip() if call else ""
            cells = name, f"{cold.wall:.2f}", f"{warm.wall:.2f}", python, f"{cold.megabytes:.0f}"
            print(f"| {' | '.join(cells)} |", flush=True)


main()
