"""Training and testing every pair of a plan. Each result is cached as soon as it exists."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cache

import numpy as np

from visctx import progress
from visctx.backend import select
from visctx.classify import scaling
from visctx.classify.classifier import EXACT_ROWS, SEARCH_ROWS
from visctx.classify.search import Choice
from visctx.classify.svm import Svm
from visctx.errors import InputError
from visctx.experiments.design import MIN_MAX, Probe, Training
from visctx.experiments.features import Bench
from visctx.experiments.plan import Pair
from visctx.experiments.settings import FeatureSet
from visctx.experiments.trials import Draw, Machine
from visctx.storage.digests import array_digest, digest

logger = logging.getLogger(__name__)

_VERSION = 1  # part of the cache key: raise it when training changes
_LONG_RUN = 2000  # rows from which an estimate is worth its own time
# A rough price of LIBSVM's work per pair of rows, in operations of a matrix product.
_FIT_COST, _FITS_PER_SEARCH = 2000, 50


@dataclass
class Outcome:
    """A training's answers on a probe."""

    predicted: list[np.ndarray] = field(default_factory=list)  # per draw
    probabilities: list[np.ndarray] = field(default_factory=list)  # of the draws that are kept


class Runner:
    """C and gamma are cross-validated on a training's first draw, and kept for its other draws."""

    def __init__(self, bench: Bench, pairs: Iterable[Pair], draws: int, kept_draws: int) -> None:
        self.bench, self.design, self.kept_draws = bench, bench.design, kept_draws
        self.outcomes: dict[Pair, Outcome] = {pair: Outcome() for pair in pairs}
        self.choices: dict[Training, Choice] = {}
        self._plan: dict[tuple[int, str], dict[FeatureSet, list[Probe]]] = defaultdict(dict)
        for training, probe in self.outcomes:
            sets = self._plan[training.p_context, training.variant]
            sets.setdefault(training.features, []).append(probe)
        self._draws = [
            (p, variant, k) for p, variant in self._plan for k in range(draws if 0 < p < 100 else 1)
        ]
        self._probe_key = cache(lambda probe: array_digest(self.design.subjects(probe).keys))
        if (largest := max(len(self.design.draw(p, 0)) for p, _ in self._plan)) > EXACT_ROWS:
            raise InputError(
                f"Experiments train the exact SVM, on at most {EXACT_ROWS:,} rows, and "
                f"{self.design.dataset.folder} would give {largest:,}. Import a part of it."
            )

    def run(self) -> None:
        if len(self.design.labels) >= _LONG_RUN:
            self._announce_time()
        self.bench.extract()
        with progress.task("Training and testing", len(self._draws)) as advance:
            for p_context, variant, index in self._draws:
                self._run_draw(p_context, variant, index)
                advance(1)

    def _run_draw(self, p_context: int, variant: str, index: int) -> None:
        plan, keys = self._plan[p_context, variant], self._keys(p_context, variant, index)
        machines = {names: m for names in plan if (m := self._read_machine(keys[names]))}
        answers, missing = {}, defaultdict(list)
        for names, probes in plan.items():
            for probe in probes:
                if stored := self._read(self._answer_key(keys[names], probe)):
                    answers[names, probe] = stored[1]["probabilities"]
                else:
                    missing[probe].append(names)

        untrained = [names for names in plan if names not in machines]
        if missing or untrained:
            design, engine = self.design, self.bench.engine
            rows = design.draw(p_context, index)
            scale = scaling.min_max if variant == MIN_MAX else scaling.standardise
            blocks = self.bench.blocks(plan, variant, rows)
            draw = Draw(blocks, scale, engine.jobs, select(engine.device))
            choices = {s: self.choices.get(Training(s, p_context, variant)) for s in untrained}
            machines |= draw.fit(choices, design.labels[rows], design.groups[rows], design.seed)
            for names in untrained:
                self._write_machine(keys[names], machines[names])
            for probe, sets in missing.items():
                blocks = self.bench.blocks(sets, variant, probe)
                for names, answer in draw.answer({s: machines[s] for s in sets}, blocks).items():
                    self._write(self._answer_key(keys[names], probe), {}, {"probabilities": answer})
                    answers[names, probe] = answer

        for (names, probe), answer in answers.items():
            training = Training(names, p_context, variant)
            self.choices.setdefault(training, machines[names].choice)
            outcome = self.outcomes[training, probe]
            outcome.predicted.append(answer.argmax(axis=1).astype(np.int16))
            if index < self.kept_draws:
                outcome.probabilities.append(answer)

    def _answer_key(self, machine_key: str | None, probe: Probe) -> str | None:
        return machine_key and digest(machine_key, self._probe_key(probe))

    def _keys(self, p_context: int, variant: str, index: int) -> dict[FeatureSet, str | None]:
        """The cache key of each feature set's machine, or None if it cannot be cached."""
        # A later draw also depends on the first, which chose its C and gamma.
        draws = [self.design.draw(p_context, k) for k in sorted({0, index})]
        rows = [self.bench.rows_identity(draw) for draw in draws]
        identities = {s: self.bench.identity(s, variant) for s in self._plan[p_context, variant]}
        return {
            s: own and digest(_VERSION, own, rows, self.design.seed)
            for s, own in identities.items()
        }

    def _read(self, key: str | None) -> tuple[dict, dict[str, np.ndarray]] | None:
        store = self.bench.engine.cache
        return store.read("trials", key) if store and key else None

    def _write(self, key: str | None, meta: dict, arrays: dict[str, np.ndarray]) -> None:
        if (store := self.bench.engine.cache) and key:
            store.write("trials", key, meta, arrays)

    def _read_machine(self, key: str | None) -> Machine | None:
        if not (stored := self._read(key)):
            return None
        meta, arrays = stored
        support = arrays.pop("support")
        return Machine(Svm(**arrays), support, Choice(**meta["choice"]))

    def _write_machine(self, key: str | None, machine: Machine) -> None:
        arrays = {**vars(machine.svm), "support": machine.support}
        self._write(key, {"choice": asdict(machine.choice)}, arrays)

    def _announce_time(self) -> None:
        with progress.hidden():
            seconds, widths = self.bench.estimate()
        operations = 0.0
        for p_context, variant, index in self._draws:
            plan, n = self._plan[p_context, variant], len(self.design.draw(p_context, index))
            keys = self._keys(p_context, variant, index)
            new = [names for names, key in keys.items() if not self._read(key)]
            for name in {name for names in new for name in names}:
                probes = {probe for names in new if name in names for probe in plan[names]}
                tested = sum(len(self.design.rows(probe)) for probe in probes)
                operations += n * (2 * tested + n) * widths[name]
            searched = 0 if index else _FITS_PER_SEARCH * min(n, SEARCH_ROWS) ** 2
            operations += len(new) * _FIT_COST * (n**2 + searched)
        square = np.ones((1024, 1024), np.float32)
        start = time.perf_counter()
        square @ square @ square
        seconds += operations * (time.perf_counter() - start) / (4 * 1024**3)
        if seconds > 45:
            logger.info(
                f"This will take roughly {max(1, round(seconds / 60))} min. If it is interrupted, "
                "the same command goes on from where it stopped."
            )
