"""Time `visctx bound` and `visctx rescore`, each in a new process, at one and ten times the size.

python benchmarks/bounds.py [--voc FOLDER] [--tenfold]
python benchmarks/bounds.py --stopping TRUTH DETECTIONS

FOLDER holds VOC2007's test `Annotations` and `results/<detector>`. The baseline for each ratio is
pycocotools, which only matches and scores, on the same generated files. `--stopping` compares the
default permutation test with one that runs to its limit for every class.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from probe import VISCTX, measure

from visctx.bounds import Boxes, context_bound, read_detections, read_truth, simulate

PYCOCOTOOLS = """
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[1])
run = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
run.evaluate()
run.accumulate()
"""


def run(label: str, code: str, *arguments: object, baseline: float | None = None) -> float:
    wall, cpu, peak, _ = measure(code, *arguments)
    ratio = f"{wall / baseline:8.2f}" if baseline else ""
    if label:
        print(f"{label:<56}{wall:8.2f}{cpu:8.2f}{peak:8.0f}{ratio}", flush=True)
    return wall


def write_coco(folder: Path, truth: Boxes, found: Boxes) -> tuple[Path, Path]:
    def entries(boxes: Boxes) -> list[dict]:
        sizes = boxes.extent.round(1).tolist()
        rows = zip(
            boxes.image.tolist(), boxes.label.tolist(), boxes.xyxy.tolist(), sizes, strict=True
        )
        return [{"image_id": i, "category_id": k, "bbox": b[:2] + s} for i, k, b, s in rows]

    images = range(len(truth.image_names))
    content = {
        "info": {},
        "images": [{"id": key, "width": 640, "height": 480} for key in images],
        "categories": [{"id": key, "name": name} for key, name in enumerate(truth.class_names)],
        "annotations": [
            e | {"id": k, "area": 1, "iscrowd": 0} for k, e in enumerate(entries(truth), 1)
        ],
    }
    results = [e | {"score": s} for e, s in zip(entries(found), found.scores.tolist(), strict=True)]
    (folder / "truth.json").write_text(json.dumps(content), "utf-8")
    (folder / "results.json").write_text(json.dumps(results), "utf-8")
    return folder / "truth.json", folder / "results.json"


def generated(folder: Path, images: int, *, compare: bool) -> None:
    truth, found = simulate(images, 80, objects=7.3, strays=93.4, planted=0.5)
    files, size = write_coco(folder, truth, found), f"{len(found):,} detections"
    base = run(f"{size}: pycocotools", PYCOCOTOOLS, *files) if compare else None
    for label, arguments in (
        ("bound, no permutations", ["bound", *files, "--permutations", 0]),
        ("bound, 99 permutations", ["bound", *files, "--permutations", 99]),
        ("bound, default permutations", ["bound", *files]),
        ("rescore validate", ["rescore", "validate", *files]),
        ("rescore fit", ["rescore", "fit", *files, folder / "rescorer"]),
        ("rescore apply", ["rescore", "apply", folder / "rescorer", files[1], folder / "new.json"]),
    ):
        run(f"{size}: {label}", VISCTX, *arguments, baseline=base)


def voc(folder: Path) -> None:
    for results in sorted((folder / "results").iterdir()):
        files = folder / "Annotations", results
        boxes = read_truth(files[0]), read_detections(files[1])
        start, cpu = time.perf_counter(), time.process_time()
        context_bound(*boxes, permutations=0)
        times = f"{time.perf_counter() - start:8.2f}{time.process_time() - cpu:8.2f}"
        print(f"{results.name + ': matching and searches, in memory':<56}{times}")
        run(f"{results.name}: bound, no permutations", VISCTX, "bound", *files, "--permutations", 0)
        run(
            f"{results.name}: bound, 99 permutations", VISCTX, "bound", *files, "--permutations", 99
        )
        run(f"{results.name}: bound, default permutations", VISCTX, "bound", *files)
        run(f"{results.name}: rescore validate", VISCTX, "rescore", "validate", *files)


def stopping(truth: Path, detections: Path) -> None:
    boxes = read_truth(truth), read_detections(detections)
    limit, significant = None, []
    context_bound(*boxes, permutations=1)  # compiles
    for _ in range(2):
        start = time.process_time()
        result = context_bound(*boxes, permutations=limit)
        seconds = time.process_time() - start
        significant.append([
            {row.name for row in result.classes if getattr(row, search).is_significant}
            for search in ("best", "other_classes")
        ])  # fmt: skip
        counts = " and ".join(str(len(names)) for names in significant[-1])
        print(f"{limit or 'default'} permutations: {seconds:.1f} CPU s, {counts} significant")
        limit = result.settings["max_permutations"]
    print("in both:", " and ".join(str(len(a & b)) for a, b in zip(*significant, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voc", type=Path)
    parser.add_argument("--tenfold", action="store_true", help="also 5 million detections")
    parser.add_argument("--no-baseline", action="store_true", help="skip pycocotools")
    parser.add_argument("--stopping", type=Path, nargs=2, metavar=("TRUTH", "DETECTIONS"))
    arguments = parser.parse_args()
    if arguments.stopping:
        stopping(*arguments.stopping)
        return
    print(f"{'':<56}{'wall s':>8}{'CPU s':>8}{'MiB':>8}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = write_coco(folder, *simulate(30))
        run("", VISCTX, "rescore", "fit", *files, folder / "rescorer")  # compiles
        for rule in ("coco", "voc"):
            context_bound(*files, rule=rule, permutations=0)
        if arguments.voc:
            voc(arguments.voc)
        for images in (500, 5_000, 50_000)[: 2 + arguments.tenfold]:
            generated(folder, images, compare=images <= 5_000 and not arguments.no_baseline)


if __name__ == "__main__":
    main()
