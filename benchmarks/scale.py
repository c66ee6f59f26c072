"""Time every job through the command line and through Python, at one size and ten times that size.

    python benchmarks/scale.py WORK [WORD ...]      only the jobs whose names have one of the words

Each measurement is a process of its own with an empty cache. The command's time includes starting;
Python's is that of the call, after the imports. The limit is the part of the large job that it
cannot do without, such as decoding its images or computing their features, timed as the call is.
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from bounds import write_coco
from probe import VISCTX, measure
from skimage import data

import visctx
from visctx.bounds import simulate
from visctx.formats.images import write_image

WORK, WORDS = Path(sys.argv[1]).resolve(), sys.argv[2:]
PHOTO = data.astronaut()


class Job(NamedTuple):
    command: list
    call: str
    limit: str | None = None


def folder(count, side, classes=1):
    """Different crops of one image, in a folder per class."""
    root, rng = WORK / f"images-{count}-{side}-{classes}", np.random.default_rng(0)
    for k in range(0 if root.exists() else count):
        label = k % classes
        top, left = np.random.default_rng(label).integers(280, size=2) + rng.integers(30, size=2)
        crop = PHOTO[top : top + rng.integers(150, 200), left : left + rng.integers(150, 200)]
        write_image(root / f"class{label}" / f"{k}.jpg", cv2.resize(crop, (side, side)))
    return root


def labelled(count, classes):
    images = folder(count, 128, classes)
    return visctx.import_dataset(images, WORK / f"set-{count}-{classes}", groups="none").folder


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
        dataset = labelled(100, 2)
        visctx.train(dataset, preset="paper", engine=visctx.Engine(cache=None)).save(WORK / "model")
    return WORK / "model"


def decoding(images):
    return f"for _ in ordered_map(visctx.read_image, list_images(Path(r'{images}')), None): pass"


def features_of(source, features="hmax256,gist512"):
    return f"visctx.extract(r'{source}', features='{features}')"


def imported(count):
    source, target = folder(count, 640, 2), WORK / "imported"
    call = f"visctx.import_dataset(r'{source}', r'{target}')"
    return Job(["dataset", "import", source, target], call, decoding(source))


def extract(feature, count):
    source = folder(count, 640, 2)
    command = ["extract", source, "--features", feature]
    return Job(command, features_of(source, feature), decoding(source))


def train(preset, features, source):
    command = ["train", source, WORK / "trained", "--preset", preset, "--split", "all"]
    call = f"visctx.train(r'{source}', preset='{preset}', split='all')"
    return Job(command, call, features and features_of(source, features))


def predict(count):
    source = folder(count, 128, 2)
    call = f"visctx.predict(r'{model()}', [r'{source}'])"
    return Job(["predict", model(), source], call, features_of(source))


def evaluate(count):
    source = labelled(count, 2)
    call = f"visctx.evaluate(r'{model()}', r'{source}', split='all').to_dict()"
    return Job(["evaluate", model(), source, "--split", "all"], call, features_of(source))


def export(count):
    source, target = labelled(count, 2), WORK / "exported"
    call = f"visctx.export_libsvm(r'{model()}', r'{target}', r'{source}')"
    command = ["export", model(), "--dataset", source, "--out", target]
    return Job(command, call, features_of(source))


def audit(count):
    """The model answers at once, so the time is the audit's own."""
    source, function = outlined(count), WORK / "constant.py"
    lines = "classes = ['0', '1']", "def f(images, boxes):", "    return [[1, 0]] * len(images)"
    function.write_text("\n".join(lines), encoding="utf-8")
    options = "--split", "all", "--sweep-sample", 0, "--out", WORK / "audit"
    call = f"visctx.audit(r'{function}:f', r'{source}', split='all', sweep_sample=0)"
    return Job(["audit", f"{function}:f", source, *options], call)


def compose(count):
    source, target = outlined(count), WORK / "composed"
    call = f"visctx.compose_dataset(r'{source}', r'{target}')"
    return Job(["dataset", "compose", source, target], call)


def experiment(rows):
    views, target = rows // 160, WORK / "report"
    source = visctx.render_dataset(WORK / f"drawn-{views}", items=4, backgrounds=4, views=views)
    settings = "visctx.Settings(experiments='p-context', features='gist256', draws=1)"
    call = f"visctx.write_report(visctx.run_study(r'{source.folder}', {settings}), r'{target}')"
    options = "--features", "gist256", "--draws", 1, "--out", target
    command = ["experiment", "p-context", source.folder, *options]
    return Job(command, call, features_of(source.folder, "gist256"))


def detector(command, function, detections):
    files = write_coco(
        WORK, *simulate(detections // 100, 80, objects=7.3, strays=93.4, planted=0.5)
    )
    both = ", ".join(f"r'{file}'" for file in files)
    call, limit = f"visctx.bounds.{function}({both})", f"visctx.average_precision({both})"
    return Job([*command, *files], call, limit)


# Each job has its smaller size, and a function that prepares it for a size.
JOBS = {
    "`dataset import`, images": (200, imported),
    "`extract` of `gist256`, images": (200, partial(extract, "gist256")),
    "`extract` of `hmax256`, images": (20, partial(extract, "hmax256")),
    "`train --preset paper`, images": (
        100,
        lambda count: train("paper", "hmax256,gist512", labelled(count, 2)),
    ),
    "`train`, classes of 3 images": (
        100,
        lambda classes: train("tuned", None, labelled(3 * classes, classes)),
    ),
    "`train --preset deep`, images": (
        20,
        lambda count: train("deep", "pooled280", labelled(count, 2)),
    ),
    "`predict`, images": (50, predict),
    "`evaluate`, images": (50, evaluate),
    "`export`, images": (50, export),
    "`audit`, objects": (60, audit),
    "`dataset compose`, images": (60, compose),
    "`experiment p-context`, rows": (320, experiment),
    "`bound`, detections": (20_000, partial(detector, ["bound"], "context_bound")),
    "`rescore validate`, detections": (
        20_000,
        partial(detector, ["rescore", "validate"], "validate_rescorer"),
    ),
}

TIMED = """
import time, visctx, visctx.bounds
from visctx.backend.threads import ordered_map
from visctx.formats.images import list_images
visctx.extract, visctx.train, visctx.predict, visctx.evaluate, visctx.write_report
start = time.perf_counter()
{}
print(format(time.perf_counter() - start, ".1f"))
"""


def with_empty_cache(code, *arguments, **variables):
    with tempfile.TemporaryDirectory() as cache:
        return measure(code, *arguments, env=os.environ | {"VISCTX_CACHE": cache, **variables})


def command_seconds(job):
    return f"{with_empty_cache(VISCTX, *job.command).wall:.1f}"


def call_seconds(call):
    return with_empty_cache(TIMED.format(call)).output.strip() if call else ""


def start_up():
    """Time one prediction with no compiled kernels, as after an install, and then with them."""
    with tempfile.TemporaryDirectory() as kernels:
        for when in ("first run", "later run"):
            run = with_empty_cache(VISCTX, *predict(1).command, NUMBA_CACHE_DIR=kernels)
            print(f"`predict` on one image, {when}: {run.wall:.2f} s", flush=True)


def main():
    WORK.mkdir(parents=True, exist_ok=True)
    if not WORDS or "start-up" in WORDS:
        start_up()
    print("| Job | Size | Command | Python | Command, 10x | Python, 10x | Limit, 10x | MB, 10x |")
    print("|---" + "|--:" * 7 + "|")
    for name, (size, prepare) in JOBS.items():
        if WORDS and not any(word in name for word in WORDS):
            continue
        small = prepare(size)
        cells = [name, f"{size:,}", command_seconds(small), call_seconds(small.call)]
        large = prepare(10 * size)
        command = with_empty_cache(VISCTX, *large.command)
        cells += [f"{command.wall:.1f}", call_seconds(large.call), call_seconds(large.limit)]
        print(f"| {' | '.join(cells)} | {command.megabytes:.0f} |", flush=True)


main()
