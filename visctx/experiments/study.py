"""Running experiments on a dataset, and what comes out."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from visctx import __version__
from visctx.classify.search import Choice
from visctx.datasets.dataset import Dataset
from visctx.experiments.anova import f_tests
from visctx.experiments.claims import Claims
from visctx.experiments.design import Design, Probe, Training
from visctx.experiments.features import Bench
from visctx.experiments.plan import Pair, Plan
from visctx.experiments.published import published
from visctx.experiments.runner import Runner
from visctx.experiments.scoring import Scores
from visctx.experiments.settings import Settings
from visctx.extraction.engine import Engine
from visctx.extraction.feature import parse_features


def condition(training: Training, probe: Probe) -> dict[str, Any]:
    return {
        "features": "+".join(training.features),
        "test_set": probe.test_set,
        "test_background": probe.background,
        "p_context": training.p_context,
        "shift": probe.shift,
        "control": probe.control,
        "level": probe.level,
        "variant": training.variant,
    }


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of one or more experiments on one dataset."""

    plan: Plan
    pairs: dict[str, list[Pair]]  # per experiment
    scores: Scores
    choices: dict[Training, Choice]

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        """One row per experiment and condition: the mean over draws, with its 95% interval."""
        rows = []
        for experiment, pairs in self.pairs.items():
            for training, probe in pairs:
                row = {
                    "experiment": experiment,
                    **condition(training, probe),
                    **self.scores.accuracy(training, probe).summary("accuracy"),
                    "published": published(training, probe),
                    "draws": self.scores.draws(training, probe),
                    "commonest_answer_share": self.scores.commonest_share(training, probe),
                    "C": self.choices[training].cost,
                    "gamma": self.choices[training].gamma,
                }
                if experiment == "confusion":
                    row["matrix"] = self.scores.matrix(training, probe).tolist()
                rows.append(row)
        return rows

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Everything but the single trials, as JSON."""
        design, settings = self.plan.design, self.plan.settings
        claims, dataset = Claims(self.scores, settings), design.dataset
        curves = "p-context" in self.pairs
        summary = {
            "results": self.results,
            "classes": design.classes,
            "claims": claims.judge() if dataset.is_study else [],
            "repeats": claims.repeats() if dataset.is_study else [],
            "anova": f_tests(self.scores, settings, self.plan.tests) if curves else [],
            "dataset": {"name": dataset.folder.resolve().name, **dataset.info()},
            "settings": asdict(settings),
            "visctx_version": __version__,
        }
        if "bound" in self.pairs:
            from visctx.experiments.bridge import bound_of_context

            summary["bound"] = bound_of_context(self.scores, self.pairs["bound"], settings)
        return summary

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame(self.results).drop(columns=["draws", "matrix"], errors="ignore")

    def trials(self) -> Iterator[pd.DataFrame]:
        """For each condition and kept draw, one row per test image, with its probabilities."""
        design = self.plan.design
        classes, table = np.array(design.classes, object), design.dataset.table
        columns = [name for name in ("image", "item", "background", "view") if name in table]
        for (training, probe), outcome in self.scores.outcomes.items():
            rows = design.rows(probe)
            shown = {name: design.dataset.column(name)[rows] for name in columns}
            if probe.control == "incongruent":
                pictures: Any = design.subjects(probe).pictures
                shown["background"] = np.array([picture.background for picture in pictures])
            for draw, probabilities in enumerate(outcome.probabilities):
                rounded = probabilities.astype(float).round(4).T
                yield pd.DataFrame(
                    {
                        **condition(training, probe),
                        "draw": draw,
                        **shown,
                        "truth": classes[design.labels[rows]],
                        "prediction": classes[outcome.predicted[draw]],
                        **{f"p({name})": p for name, p in zip(classes, rounded, strict=True)},
                    }
                )

    def __repr__(self) -> str:
        return f"<Study: {', '.join(self.pairs)}; {len(self.results)} results>"

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(max_rows=40, float_format="{:.4g}".format)


def run_study(
    dataset: Dataset,
    settings: Settings | None = None,
    *,
    extractors: Mapping[str, tuple[Any, int]] | None = None,
    all_trials: bool = False,
    engine: Engine | None = None,
) -> Study:
    """Run the experiments of `settings`. They share features and classifiers, and resume.

    Parameters
    ----------
    extractors
        ``{name: (transformer, window)}``, for lower-case names that `settings.features` uses.
    all_trials
        Keep the single trials of every draw, and not only of the first.
    """
    settings = settings or Settings()
    plan = Plan(Design(dataset, settings.seed), settings)
    pairs = {experiment: plan.pairs(experiment) for experiment in settings.experiments}
    every = list(dict.fromkeys(pair for some in pairs.values() for pair in some))
    names = dict.fromkeys(name for training, _ in every for name in training.features)
    given = {name.lower(): pair for name, pair in (extractors or {}).items()}
    parse = partial(parse_features, seed=settings.seed, patches=settings.patches)
    features = {name: parse([given.get(name, name)])[0] for name in names}
    bench = Bench(plan.design, features, every, engine or Engine())
    runner = Runner(bench, every, settings.draws, settings.draws if all_trials else 1)
    runner.run()
    return Study(plan, pairs, Scores(plan.design, runner.outcomes), runner.choices)
