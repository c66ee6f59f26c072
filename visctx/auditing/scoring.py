"""A predictor's answers to all trials, a few objects at a time. A killed run resumes."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from visctx import progress
from visctx.auditing.conditions import Trials
from visctx.datasets.samples import Samples, joined
from visctx.extraction.engine import Engine
from visctx.models.class_matching import ClassMatch
from visctx.models.predictor import MISS, Predictor
from visctx.storage.digests import array_digest, digest

logger = logging.getLogger(__name__)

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
    scored afresh, and its scores name the others. Stored parts are used only if the model also
    repeats an answer for each class in each of them.
    """
    cache, uncached = engine.cache, replace(engine, cache=None)
    starts = range(0, len(trials.rows), _OBJECTS_AT_ONCE)

    def part_at(start: int) -> _Part:
        return _Part.of(
            trials, labels, np.arange(start, min(start + _OBJECTS_AT_ONCE, len(labels)))
        )

    def score(part: _Part, chosen: np.ndarray) -> tuple[Answers, np.ndarray]:
        raw = predictor.score_samples(part.samples.take(chosen), uncached)
        cells = part.objects[chosen], part.conditions[chosen]
        shape = len(part.labels), len(trials.conditions)
        return _answers(match.scores(raw), part.labels[cells[0]], cells, shape), raw

    def is_repeated(part: _Part, stored: Answers) -> bool:
        chosen = part.one_trial_per_class()
        cells, again = (part.objects[chosen], part.conditions[chosen]), score(part, chosen)[0]
        pairs = zip(again, stored, strict=True)
        return all(np.allclose(new[cells], old[cells], rtol=1e-3, atol=1e-4) for new, old in pairs)

    with progress.task("Auditing", int(trials.is_shown.sum())) as advance:
        first = part_at(0)
        answers, raw = score(first, np.arange(len(first.samples)))
        done, fingerprint = [answers], digest(array_digest(raw), match.columns)
        keys = (
            [digest(fingerprint, part_at(start).digest()) for start in starts[1:]] if cache else []
        )
        for start, key in zip(starts[1:], keys, strict=False):
            if not (cache and (stored := cache.read(_SECTION, key))):
                break
            done.append(Answers(**stored[1]))
            if not is_repeated(part_at(start), done[-1]):
                del done[1:]
                break
        if len(done) > 1:
            logger.info("Going on from an interrupted audit, whose answers the model repeats.")
        advance(int(trials.is_shown[: len(done) * _OBJECTS_AT_ONCE].sum()))
        for number in range(len(done), len(starts)):
            part = part_at(starts[number])
            done.append(score(part, np.arange(len(part.samples)))[0])
            if cache:
                cache.write(_SECTION, keys[number - 1], {}, done[-1]._asdict())
            advance(len(part.samples))
    if cache:
        for key in keys:
            cache.remove(_SECTION, key)
    return Answers(*map(np.concatenate, zip(*done, strict=True)))


class _Part(NamedTuple):
    """The trials of a few objects, object by object, so that a photograph is decoded once."""

    samples: Samples
    objects: np.ndarray  # per trial, a place in `labels`
    conditions: np.ndarray  # per trial, a place among the audit's conditions
    labels: np.ndarray

    @classmethod
    def of(cls, trials: Trials, labels: np.ndarray, places: np.ndarray) -> "_Part":
        stimuli = trials.stimuli(places)
        objects = np.concatenate([own for own, _ in stimuli.values()]) - places[0]
        sizes = [len(own) for own, _ in stimuli.values()]
        conditions = np.repeat([trials.conditions.index(own) for own in stimuli], sizes)
        order = np.argsort(objects, kind="stable")
        samples = joined([own for _, own in stimuli.values()]).take(order)
        return cls(samples, objects[order], conditions[order], labels[places])

    def digest(self) -> str:
        return digest(array_digest(self.samples.window_keys), self.labels.tolist())

    def one_trial_per_class(self) -> np.ndarray:
        """Return each class's first trial, which shows an unchanged photograph."""
        return np.sort(np.unique(self.labels[self.objects], return_index=True)[1])


def _answers(
    scores: np.ndarray, labels: np.ndarray, cells: tuple[np.ndarray, ...], shape: tuple[int, int]
) -> Answers:
    answers = Answers(np.full(shape, NO_ANSWER, np.int32), np.full(shape, np.nan, np.float32))
    answers.predicted[cells] = np.where(scores.max(axis=1) > MISS, scores.argmax(axis=1), NO_ANSWER)
    answers.true_class_score[cells] = scores[np.arange(len(scores)), labels]
    return answers
