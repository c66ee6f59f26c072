"""Time COCO's twelve figures beside hotcoco and faster-coco-eval, and one image's rescoring.

    python benchmarks/coco_ap.py TRUTH.json RESULTS.json [--pycocotools]

Each time is the median of several rounds, with the implementations taking turns. *From memory*
starts with both files read. visctx's time includes its checks that the two files agree.
"""

import contextlib
import io
import statistics
import sys
import time
from functools import partial

import faster_coco_eval
import hotcoco
import numpy as np

import visctx

TRUTH, RESULTS = sys.argv[1:3]
ROUNDS = 5


def read_with(coco):
    truth = coco(TRUTH)
    return truth, (getattr(truth, "load_res", None) or truth.loadRes)(RESULTS)


def score_with(evaluator, truth, results):
    run = evaluator(truth, results, "bbox")
    run.evaluate()
    run.accumulate()
    run.summarize()
    return 100 * np.array(run.stats[:12])


def score_with_visctx(truth, results):
    return np.array(list(visctx.average_precision(truth, results).coco.values()))


def median_seconds(jobs, rounds):
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(own) for name, own in times.items()}


def pair(coco, evaluator):
    return partial(read_with, coco), partial(score_with, evaluator)


contestants = {
    "visctx": (
        lambda: (visctx.read_truth(TRUTH), visctx.read_detections(RESULTS)),
        score_with_visctx,
    ),
    "hotcoco": pair(hotcoco.COCO, hotcoco.COCOeval),
    "faster-coco-eval": pair(faster_coco_eval.COCO, faster_coco_eval.COCOeval_faster),
}
with contextlib.redirect_stdout(io.StringIO()):
    loaded = {name: read() for name, (read, _) in contestants.items()}
    figures = {name: score(*loaded[name]) for name, (_, score) in contestants.items()}
    if "--pycocotools" in sys.argv:
        from pycocotools import coco, cocoeval

        figures["pycocotools"] = score_with(cocoeval.COCOeval, *read_with(coco.COCO))
    jobs = {}
    for name, (read, score) in contestants.items():
        jobs[name, "files"] = lambda read=read, score=score: score(*read())
        jobs[name, "memory"] = partial(score, *loaded[name])
    seconds = median_seconds(jobs, ROUNDS)
for (name, source), own in seconds.items():
    print(f"{name:18}from {source:8}{own:8.3f} s{own / seconds['visctx', source]:7.2f}x")
for name, own in figures.items():
    print(f"{name:18}differs by {np.abs(own - figures['visctx']).max():.1e}")

rescorer, found = visctx.fit_rescorer(*loaded["visctx"]), loaded["visctx"][1]
for count in (10, 100):
    image = found.xyxy[:count], found.scores[:count], found.labels[:count]
    (own,) = median_seconds({count: partial(rescorer.rescore, *image)}, 2000).values()
    print(f"Rescorer.rescore, {count} detections: {1000 * own:.2f} ms")
