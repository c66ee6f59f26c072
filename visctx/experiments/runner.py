"""Training and testing every pair of a plan. Each result is cached as soon as it exists."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from visctx import progress
from visctx.backend import select
from visctx.classify.classifier import (
    EXACT_ROWS,
    Block,
    Classifier,
    class_probabilities,
    fit_classifiers,
)
from visctx.classify.scaling import SCALINGS, Scaling, block_scaling, min_max
from visctx.classify.search import SEARCH_ROWS, Hyperparameters
from visctx.errors import InputError
from visctx.experiments.design import SHUFFLED_TRAINING, TrainingCondition, Variant
from visctx.experiments.features import StudyFeatures
from visctx.experiments.plan import Pair
from visctx.storage.digests import array_digest, digest

logger = logging.getLogger(__name__)

_VERSION = 6  # part of the cache key: raise it when training or the entries change
_LONG_RUN = 2000  # rows from which an estimate is worth its own time
# A rough price of LIBSVM's work per pair of rows, in operations of a matrix product.
_FIT_COST, _FITS_PER_SEARCH = 2000, 50


@dataclass
class Outcome:
    """What the classifiers of a training condition answer in a test condition."""

    predicted: list[np.ndarray] = field(default_factory=list)  # per draw
    probabilities: list[np.ndarray] = field(default_factory=list)  # of the draws that are kept


class _Draw(NamedTuple):
    """One set of training rows, on which all feature sets are trained together."""

    p_context: int
    variant: Variant
    number: int


def _blocks(values: dict[str, np.ndarray], scale: Callable[..., Scaling]) -> dict[str, Block]:
    """With a block per feature, the feature sets that have it share its distances."""
    return {name: Block.of(values, {name: scale(own)}) for name, own in values.items()}


class Runner:
    """Hyperparameters are cross-validated on a condition's first draw, and kept for the others."""

    def __init__(
        self,
        features: StudyFeatures,
        pairs: Iterable[Pair],
        *,
        scaling: str,
        draws: int,
        kept_draws: int,
    ) -> None:
        self.features, self.design, self.kept_draws = features, features.design, kept_draws
        self.scaling = scaling
        self.outcomes: dict[Pair, Outcome] = {pair: Outcome() for pair in pairs}
        self.hyperparameters: dict[TrainingCondition, Hyperparameters] = {}
        self._pairs: dict[_Draw, list[Pair]] = defaultdict(list)
        for training, test in self.outcomes:
            for number in range(draws if 0 < training.p_context < 100 else 1):
                draw = _Draw(training.p_context, training.variant, number)
                self._pairs[draw].append((training, test))
        self._test_key = cache(lambda test: array_digest(self.design.samples(test).window_keys))
        if (largest := max(len(self._rows(draw)) for draw in self._pairs)) > EXACT_ROWS:
            raise InputError(
                f"Experiments train the exact SVM, on at most {EXACT_ROWS:,} rows, and "
                f"{self.design.dataset.folder} would give {largest:,}. Import a part of it."
            )

    def run(self) -> None:
        if len(self.design.labels) >= _LONG_RUN:
            self._announce_time()
        self.features.extract()
        with progress.task("Training and testing", len(self._pairs)) as advance:
            for _, same_condition in groupby(self._pairs, key=attrgetter("p_context", "variant")):
                draws = list(same_condition)
                self._run_draws(draws)
                advance(len(draws))

    def _run_draws(self, draws: list[_Draw]) -> None:
        """Add the outcomes of draws of one condition, from the cache or else by training."""
        keys = {draw: self._cache_keys(draw) for draw in draws}
        answers = {draw: self._read_answers(keys[draw]) for draw in draws}
        missing = [(d, pair) for d in draws for pair in self._pairs[d] if pair not in answers[d]]
        for draw, pair, probabilities in self._train_and_test(missing) if missing else ():
            answers[draw][pair] = probabilities
            if (store := self.features.engine.cache) and (key := keys[draw].get(pair)):
                meta = {"hyperparameters": asdict(self.hyperparameters[pair[0]])}
                store.write("trials", key, meta, {"probabilities": probabilities})
        for draw in draws:
            for pair, probabilities in answers[draw].items():
                outcome = self.outcomes[pair]
                outcome.predicted.append(probabilities.argmax(axis=1).astype(np.int16))
                if draw.number < self.kept_draws:
                    outcome.probabilities.append(probabilities)

    def _rows(self, draw: _Draw) -> np.ndarray:
        return self.design.draw(draw.p_context, draw.number)

    def _train_and_test(
        self, wanted: list[tuple[_Draw, Pair]]
    ) -> Iterator[tuple[_Draw, Pair, np.ndarray]]:
        """Yield the probabilities for each of these pairs, whose draws are of one condition."""
        engine, pool_rows = self.features.engine, self.design.training_rows
        trainings = list(dict.fromkeys(training for _, (training, _) in wanted))
        # The draws take their rows from one pool, so the distances to it serve them all.
        pool = {}
        if self._shares_pool(wanted[0][0]):
            pool = _blocks(self.features.values(trainings, pool_rows), block_scaling)
        classifiers = {}
        for draw in dict.fromkeys(draw for draw, _ in wanted):
            for training, classifier in zip(trainings, self._train(draw, trainings), strict=True):
                self.hyperparameters[training] = classifier.hyperparameters
                if pool:
                    blocks = tuple(pool[name] for name in training.features)
                    classifier = classifier.on_pool(
                        blocks, pool_rows.searchsorted(self._rows(draw))
                    )
                classifiers[draw, training] = classifier
        # In float32, the last rows of a batch round differently. The bridge would take that for
        # context where all surrounds are alike, since rows are often sorted by class.
        precision = np.float64 if trainings[0].variant == "object-blanked" else np.float32
        for test in dict.fromkeys(test for _, (_, test) in wanted):
            tested = [(draw, training) for draw, (training, own) in wanted if own == test]
            results = class_probabilities(
                [classifiers[key] for key in tested],
                self.features.values([training for _, training in tested], test),
                jobs=engine.jobs,
                backend=select(engine.device),
                dtype=precision,
            )
            for (draw, training), probabilities in zip(tested, results, strict=True):
                yield draw, (training, test), probabilities

    def _shares_pool(self, draw: _Draw) -> bool:
        return 0 < draw.p_context < 100 and self.scaling == "block"

    def _train(self, draw: _Draw, trainings: list[TrainingCondition]) -> list[Classifier]:
        design, engine, rows = self.design, self.features.engine, self._rows(draw)
        shuffled = draw.variant == "shuffled"
        values = self.features.values(trainings, SHUFFLED_TRAINING if shuffled else rows)
        blocks = _blocks(values, min_max if draw.variant == "min-max" else SCALINGS[self.scaling])
        return fit_classifiers(
            [tuple(blocks[name] for name in training.features) for training in trainings],
            design.labels[rows],
            design.groups[rows],
            background_fold=design.background_folds(rows, shuffled=shuffled),
            known=[self.hyperparameters.get(training) for training in trainings],
            seed=design.seed,
            jobs=engine.jobs,
            backend=select(engine.device),
        )

    def _cache_keys(self, draw: _Draw) -> dict[Pair, str]:
        """Return the key of each pair of a draw whose features can be cached."""
        # A later draw also depends on the first, which chose its hyperparameters.
        first_and_this = self._rows(draw._replace(number=0)), self._rows(draw)
        identities = [self.features.rows_identity(rows) for rows in first_and_this]
        shared = identities, self.scaling, self.design.seed
        return {
            (training, test): digest(_VERSION, features, *shared, self._test_key(test))
            for training, test in self._pairs[draw]
            if self.features.engine.cache and (features := self.features.identity(training))
        }

    def _read_answers(self, keys: dict[Pair, str]) -> dict[Pair, np.ndarray]:
        """Return the probabilities that the cache has, and note their hyperparameters."""
        store, answers = self.features.engine.cache, {}
        for pair, key in keys.items():
            if store and (stored := store.read("trials", key)):
                self.hyperparameters[pair[0]] = Hyperparameters(**stored[0]["hyperparameters"])
                answers[pair] = stored[1]["probabilities"]
        return answers

    def _announce_time(self) -> None:
        """Estimate the time from a trial extraction, and from a count of arithmetic operations."""
        with progress.hidden():
            seconds, widths = self.features.estimate()
        operations, store = 0.0, self.features.engine.cache
        for draw, pairs in self._pairs.items():
            keys, rows = self._cache_keys(draw), len(self._rows(draw))
            new = [p for p in pairs if not (store and p in keys and store.has("trials", keys[p]))]
            for name in {name for training, _ in new for name in training.features}:
                tests = {test for training, test in new if name in training.features}
                tested = sum(len(self.design.rows(test)) for test in tests)
                if self._shares_pool(draw):
                    # The pool has twice the rows, and the first draw's distances to it serve all.
                    tested = 2 * tested if draw.number == 0 else 0
                operations += rows * (2 * tested + rows) * widths[name]
            searched = 0 if draw.number else _FITS_PER_SEARCH * min(rows, SEARCH_ROWS) ** 2
            operations += len({training for training, _ in new}) * _FIT_COST * (rows**2 + searched)
        square = np.ones((1024, 1024), np.float32)
        start = time.perf_counter()
        square @ square @ square
        seconds += operations * (time.perf_counter() - start) / (4 * 1024**3)
        if seconds > 45:
            logger.info(
                f"This will take roughly {max(1, round(seconds / 60))} min. If it is interrupted, "
                "the same command goes on from where it stopped."
            )
