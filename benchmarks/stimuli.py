"""Time the making of an audit's stimuli on one core: python benchmarks/stimuli.py DATASET

Each object goes through all conditions in turn, as in an audit. So its photograph is decoded and
its mask drawn once, in the first condition that needs them. A swap decodes its donor.
"""

import sys
import time
from collections import defaultdict

import cv2
import numpy as np

import visctx
from visctx.auditing.conditions import CONDITIONS, SWEEPS, Trials
from visctx.datasets.scenes import Scenes

cv2.setNumThreads(1)
dataset = visctx.Dataset.open(sys.argv[1])
scenes = Scenes(dataset.samples, dataset.crowds, seed=0)
rows = np.random.default_rng(0).choice(len(dataset), 200, replace=False)
trials = Trials.plan(scenes, rows, CONDITIONS + SWEEPS, np.ones(len(rows), bool), seed=0)
times = defaultdict(list)
for place in range(len(rows)):
    for condition, (_, sample) in trials.stimuli(np.array([place])).items():
        start = time.process_time()
        sample.images[0].load()
        times[condition.name].append(1000 * (time.process_time() - start))
for name, own in times.items():
    print(f"{name:20}{np.mean(own):6.1f} ms")
