"""The result of an audit."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from visctx import __version__
from visctx.annotations.boxes import CORNERS
from visctx.auditing.conditions import CONTEXT_ONLY, SWEEPS, Condition, Trials
from visctx.auditing.findings import findings
from visctx.auditing.geometry import accuracy_of_boxes
from visctx.auditing.scoring import Answers
from visctx.auditing.summary import Hits, class_summaries, sweep_summaries
from visctx.datasets.dataset import Dataset
from visctx.datasets.samples import Samples
from visctx.metrics.context_gain import rows_by_size

KIND = "audit"  # marks an output folder as an audit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Audit:
    """A model's answers under changed context. `visctx.write_audit` makes its page.

    Attributes
    ----------
    classes : list of str
        The dataset's classes that the model knows.
    true_class : int array of shape (objects,)
        Each audited object's place in `classes`.
    """

    dataset: Dataset
    classes: list[str]
    true_class: np.ndarray
    trials: Trials
    answers: Answers
    about: dict[str, Any]  # the model, the split, and what was left out

    @cached_property
    def samples(self) -> Samples:
        """The audited objects, in their unchanged photographs."""
        return self.trials.scenes.samples.take(self.trials.rows)

    @cached_property
    def hits(self) -> Hits:
        right = 100.0 * (self.answers.predicted == self.true_class[:, None])
        columns = np.where(self.trials.is_shown, right, np.nan).T
        of_condition = dict(zip(self.trials.conditions, columns, strict=True))
        return Hits(of_condition, self.true_class, self.samples.boxes.groups, self.trials.seed)

    def to_dict(self) -> dict[str, Any]:
        """Return what ``visctx audit --json`` prints."""
        return deepcopy(self._summary)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        hits, sizes = self.hits, rows_by_size(self.samples.boxes.extent)
        summary = {
            **hits.summary(),
            "groups": len(set(hits.groups)),
            "swept_rows": len(self.trials.shown(SWEEPS[0])) if SWEEPS[0] in hits.of else 0,
            "chance": 100 / len(set(self.true_class.tolist())),  # what one fixed answer scores
            "only_answer_without_object": self._only_answer(CONTEXT_ONLY),
            "box_alone": accuracy_of_boxes(self.samples, self.true_class, self.trials.seed),
            "classes": class_summaries(hits, self.classes),
            "by_size": [{"size": size, **hits.take(own).summary()} for size, own in sizes.items()],
            "sweeps": sweep_summaries(hits, self.classes, sizes),
            **self.about,
            "dataset": str(self.dataset.folder),
            "seed": self.trials.seed,
            "visctx_version": __version__,
        }
        return {"findings": findings(summary), **summary}

    def _only_answer(self, condition: Condition) -> str | None:
        """Return the class that the model names for nearly every object, if there is one."""
        answers = self.answers.predicted[:, self.trials.conditions.index(condition)]
        counts = np.bincount(answers[answers >= 0], minlength=len(self.classes))
        is_only = counts.max() >= 0.9 * len(answers) > np.bincount(self.true_class).max()
        return self.classes[counts.argmax()] if is_only else None

    def to_pandas(self) -> pd.DataFrame:
        """Return one row per object and condition, with the answer and any donor."""
        trials, boxes = self.trials, self.samples.boxes
        objects, columns = np.nonzero(trials.is_shown)
        conditions = [trials.conditions[k] for k in columns]
        donors = [
            trials.donors[condition][place] if condition in trials.donors else None
            for place, condition in zip(objects, conditions, strict=True)
        ]
        names = np.array([*self.classes, ""], object)  # no answer is -1
        predicted = self.answers.predicted[objects, columns]
        return pd.DataFrame(
            {
                "object": objects,
                "image": [self.samples.images[place].name for place in objects.tolist()],
                **dict(zip(CORNERS, boxes.xyxy[objects].T, strict=True)),
                "group": boxes.groups[objects],
                "truth": names[self.true_class[objects]],
                "condition": [condition.name for condition in conditions],
                "level": np.array([condition.level for condition in conditions], float),
                "prediction": names[predicted],
                "correct": predicted == self.true_class[objects],
                "true_class_score": self.answers.true_class_score[objects, columns],
                "donor": [donor.photograph.name if donor else "" for donor in donors],
                "donor_class": [donor.label if donor else "" for donor in donors],
            }
        )

    def __repr__(self) -> str:
        gain, gap = (self._summary[key]["value"] for key in ("context_gain", "background_gap"))
        gap_text = "unknown" if gap is None else f"{gap:z.1f}"
        objects = len(self.true_class)
        return f"<Audit of {objects} objects: context gain {gain:z.1f}, background gap {gap_text}>"

    def _repr_html_(self) -> str:
        return pd.DataFrame(self._summary["conditions"]).round(1).to_html(index=False)
