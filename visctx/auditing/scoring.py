"""A predictor's answers to all trials, a few objects at a time. A killed run resumes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from visctx import progress
from visctx.auditing.conditions import Trials
from visctx.datasets.samples import joined
from visctx.extraction.engine import Engine
from visctx.models.class_matching import ClassMatch
from visctx.models.predictor import MISS, Predictor
from visctx.storage.digests import array_digest, digest

NO_ANSWER = -1  # a detector found nothing, or the object was not shown
_OBJECTS_AT_ONCE = 32
_SECTION = "trials"


class Answers(NamedTuple):
    """Each array has the shape (objects, conditions)."""

    predicted: np.ndarray  # a number among the matched classes, or `NO_ANSWER`
    true_class_score: np.ndarray


def answer_trials(
    predictor: Predictor, match: ClassMatch, trials: Trials, labels: np.ndarray, engine: Engine
) -> Answers:
    """Score every trial. Finished parts stay in the cache until the whole is done.

    A function or a network has no name that would change with it. So the first part is always
    scored afresh, and the stored parts are used only if its scores are still the same.
    """
    uncached, count = replace(engine, cache=None), len(trials.rows)
    parts, keys, fingerprint = [], [], ""
    with progress.task("Auditing", int(trials.is_shown.sum())) as advance:
        for start in range(0, count, _OBJECTS_AT_ONCE):
            places = np.arange(start, min(start + _OBJECTS_AT_ONCE, count))
            stimuli = trials.stimuli(places)
            samples = joined([own for _, own in stimuli.values()])
            key = digest(fingerprint, array_digest(samples.window_keys), labels[places].tolist())
            if engine.cache and start and (stored := engine.cache.read(_SECTION, key)):
                part = Answers(**stored[1])
            else:
                objects = np.concatenate([own for own, _ in stimuli.values()])
                sizes = [len(own) for own, _ in stimuli.values()]
                columns = np.repeat([trials.conditions.index(own) for own in stimuli], sizes)
                order = np.argsort(objects, kind="stable")  # a photograph is then decoded once
                raw = predictor.score_samples(samples.take(order), uncached)
                fingerprint = fingerprint or digest(array_digest(raw), match.columns)
                cells, scores = (objects[order] - start, columns[order]), match.scores(raw)
                shape = len(places), len(trials.conditions)
                part = _answers(scores, labels[objects[order]], cells, shape)
                if engine.cache and start:
                    engine.cache.write(_SECTION, key, {}, part._asdict())
            parts.append(part)
            keys.append(key)
            advance(len(samples))
    if engine.cache:
        for key in keys:
            engine.cache.remove(_SECTION, key)
    return Answers(*map(np.concatenate, zip(*parts, strict=True)))


def _answers(
    scores: np.ndarray, labels: np.ndarray, cells: tuple[np.ndarray, ...], shape: tuple[int, int]
) -> Answers:
    answers = Answers(np.full(shape, NO_ANSWER, np.int32), np.full(shape, np.nan, np.float32))
    answers.predicted[cells] = np.where(scores.max(axis=1) > MISS, scores.argmax(axis=1), NO_ANSWER)
    answers.true_class_score[cells] = scores[np.arange(len(scores)), labels]
    return answers
