"""Running experiments on a dataset, and what comes out."""

import logging
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visctx import __version__
from visctx.classify.search import Hyperparameters
from visctx.datasets.dataset import Dataset, as_dataset
from visctx.datasets.windows import OBJECT_WINDOW
from visctx.errors import InputError
from visctx.experiments.anova import f_tests
from visctx.experiments.claims import Claims
from visctx.experiments.contrasts import differences, parts_of_gain
from visctx.experiments.design import Design, TestCondition, TrainingCondition
from visctx.experiments.features import StudyFeatures
from visctx.experiments.findings import findings
from visctx.experiments.outlines import outline_probabilities
from visctx.experiments.plan import Pair, Plan
from visctx.experiments.published import published
from visctx.experiments.runner import Runner
from visctx.experiments.scoring import Scores
from visctx.experiments.settings import Settings
from visctx.experiments.testability import is_collapsed, rounded_share
from visctx.extraction.engine import Engine
from visctx.extraction.feature import Feature, parse_features, with_backbone

logger = logging.getLogger(__name__)


def condition(training: TrainingCondition, test: TestCondition) -> dict[str, Any]:
    return {
        "features": "+".join(training.features),
        "test_set": test.test_set,
        "test_background": test.background,
        "p_context": training.p_context,
        "shift": test.shift,
        "control": test.control,
        "level": test.level,
        "variant": training.variant,
    }


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of one or more experiments on one dataset."""

    plan: Plan
    pairs: dict[str, list[Pair]]  # per experiment
    scores: Scores
    hyperparameters: dict[TrainingCondition, Hyperparameters]
    by_outline: np.ndarray | None  # for the experiment `bound`; see `outline_probabilities`

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        """One row per experiment and condition: the mean over draws, with its 95% interval."""
        rows = []
        for experiment, pairs in self.pairs.items():
            for training, test in pairs:
                row = {
                    "experiment": experiment,
                    **condition(training, test),
                    **self.scores.accuracy_summary(training, test),
                    "published": published(training, test),
                    "draws": self.scores.draws(training, test),
                    "commonest_answer_share": self.scores.commonest_share(training, test),
                    "collapsed": is_collapsed(self.scores, (training, test)),
                    "C": self.hyperparameters[training].cost,
                    "gamma": self.hyperparameters[training].gamma,
                }
                if experiment == "confusion":
                    row["matrix"] = self.scores.matrix(training, test).tolist()
                rows.append(row)
        return rows

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the single trials, as ``visctx experiment --json`` prints it."""
        return deepcopy(self._summary)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        design, settings = self.plan.design, self.plan.settings
        claims, dataset = Claims(self.scores, settings), design.dataset
        curves, compared = "p-context" in self.pairs, self.pairs.get("window", [])
        summary = {
            "results": self.results,
            "classes": design.classes,
            "claims": claims.judge() if dataset.is_study else [],
            "repeats": claims.repeats() if dataset.is_study else [],
            "parts_of_gain": parts_of_gain(self.scores, settings),
            "differences": differences(self.scores, compared, settings),
            "anova": f_tests(self.scores, settings, self.plan.tests) if curves else [],
            "rounded_share": rounded_share(design, {row["p_context"] for row in self.results}),
            "dataset": {"name": dataset.folder.resolve().name, **dataset.to_dict()},
            "settings": asdict(settings),
            "visctx_version": __version__,
        }
        if "bound" in self.pairs:
            from visctx.experiments.bridge import bound_of_context

            summary["bound"] = bound_of_context(
                self.scores, self.pairs["bound"], settings, self.by_outline
            )
        return {"findings": findings(self.scores, self.pairs, summary), **summary}

    def to_pandas(self) -> pd.DataFrame:
        """Return `results` as a table."""
        return pd.DataFrame(self.results).drop(columns=["draws", "matrix"], errors="ignore")

    def trials(self) -> Iterator[pd.DataFrame]:
        """Yield a table for each condition and kept draw, with one row per test image."""
        design = self.plan.design
        classes, table = np.array(design.classes, object), design.dataset.table
        columns = [name for name in ("image", "item", "background", "view") if name in table]
        for (training, test), outcome in self.scores.outcomes.items():
            rows = design.rows(test)
            shown = {name: design.dataset.column(name)[rows] for name in columns}
            if test.control == "incongruent":
                images: Any = design.samples(test).images
                shown["background"] = np.array([image.background for image in images])
            for draw, probabilities in enumerate(outcome.probabilities):
                rounded = probabilities.astype(float).round(4).T
                yield pd.DataFrame(
                    {
                        **condition(training, test),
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
    dataset: Dataset | Path | str,
    settings: Settings | None = None,
    *,
    extractors: Mapping[str, tuple[Any, int]] | None = None,
    all_trials: bool = False,
    engine: Engine | None = None,
) -> Study:
    """Run experiments of Marat & Itti (2012). They share features and classifiers, and resume.

    Parameters
    ----------
    settings
        Which experiments to run, and how. The default is the paper's.
    extractors
        ``{name: (transformer, window)}``, for lower-case names that `settings.features` uses.
    all_trials
        Keep the single trials of every draw, and not only of the first.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=4, backgrounds=4, views=1)
    >>> study = visctx.run_study(toys, visctx.Settings(experiments="window", features="gist256"))
    >>> study
    <Study: window; 6 results>
    >>> study.to_pandas().loc[0, ["features", "test_set", "test_background"]].tolist()
    ['gist256', 'all-new', 'context']
    """
    settings = settings or Settings()
    plan = Plan(Design(as_dataset(dataset), settings.seed), settings)
    pairs = {experiment: plan.pairs(experiment) for experiment in settings.experiments}
    all_pairs = list(dict.fromkeys(pair for some in pairs.values() for pair in some))
    names = dict.fromkeys(name for training, _ in all_pairs for name in training.features)
    given = {name.lower(): pair for name, pair in (extractors or {}).items()}
    parse = partial(parse_features, seed=settings.seed, patches=settings.patches)
    parsed = with_backbone([parse([given.get(name, name)])[0] for name in names], settings.backbone)
    features = dict(zip(names, parsed, strict=True))
    if any(feature.kind == "pooled" for feature in parsed):
        raise InputError(
            "Experiments compare windows, and a pooled feature sees the whole image. Give the "
            "network windows instead, as in backbone256+backbone512."
        )
    wide, engine = (settings.combined or ())[1:], engine or Engine()
    by_outline = None
    if "bound" in pairs and plan.can_blank_objects:
        widest = max((features[name] for name in wide), key=lambda feature: feature.window)
        _warn_of_hidden_context(widest)
        by_outline = outline_probabilities(plan, widest.window, engine.jobs)
    if rounded := rounded_share(plan.design, {training.p_context for training, _ in all_pairs}):
        logger.warning(rounded)
    study_features = StudyFeatures(plan.design, features, all_pairs, wide=wide, engine=engine)
    kept_draws = settings.draws if all_trials else 1
    runner = Runner(
        study_features,
        all_pairs,
        scaling=settings.scaling,
        draws=settings.draws,
        kept_draws=kept_draws,
    )
    runner.run()
    scores = Scores(plan.design, runner.outcomes)
    return Study(plan, pairs, scores, runner.hyperparameters, by_outline)


def _warn_of_hidden_context(widest: Feature) -> None:
    if widest.window <= OBJECT_WINDOW:
        logger.warning(
            f"Blanking the object can hide the central {OBJECT_WINDOW} pixels, and {widest.name} "
            "sees no more. To bound context, give it a wider window, such as 512."
        )
