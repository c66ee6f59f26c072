"""A trained model, and its file."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from visctx.classify.classifier import Classifier
from visctx.classify.ridge import Ridge
from visctx.classify.scaling import Scaling
from visctx.classify.search import Choice
from visctx.classify.svm import Svm
from visctx.datasets.samples import Subjects
from visctx.datasets.windows import check_framing
from visctx.errors import InputError
from visctx.extraction.engine import Engine
from visctx.extraction.feature import Feature, pack, unpack
from visctx.storage import archive

KIND = "model"
_MACHINES = {"svm": Svm, "ridge": Ridge}


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that prediction needs, and a record of what the model was trained on."""

    classes: list[Any]
    framing: str
    features: list[Feature]
    widths: list[int]  # values per feature
    classifier: Classifier
    object_size: float | None  # the median longer side of the training boxes, in pixels
    seen: np.ndarray  # digests of the training pictures
    settings: dict[str, Any]  # preset, seed, rows, groups, and what the preset chose

    def probabilities(self, subjects: Subjects, engine: Engine) -> np.ndarray:
        """(rows, classes). The most probable class is the model's answer."""
        if not len(subjects):
            return np.empty((0, len(self.classes)))
        return self.classifier.probabilities(engine.extract(subjects, self.features), engine.jobs)

    def summary(self) -> dict[str, Any]:
        choice = self.classifier.choice
        return {
            **self.settings,
            "classes": self.classes,
            "framing": self.framing,
            "features": [feature.name for feature in self.features],
            "route": self.classifier.route,
            "support_vectors": len(self.classifier.vectors),
            "C": choice.cost,
            "gamma": choice.gamma,
            "cross_validated_accuracy": choice.accuracy,
        }

    def save(self, path: Path | str) -> None:
        classifier = self.classifier
        descriptions, arrays = pack(self.features)
        machine = next(k for k, cls in _MACHINES.items() if isinstance(classifier.machine, cls))
        for prefix, part in (("scaling", classifier.scaling), (machine, classifier.machine)):
            arrays |= {f"{prefix}/{name}": array for name, array in vars(part).items()}
        meta = {
            "classes": self.classes,
            "framing": self.framing,
            "features": descriptions,
            "widths": self.widths,
            "machine": machine,
            "choice": asdict(classifier.choice),
            "object_size": self.object_size,
            "settings": self.settings,
        }
        arrays |= {"vectors": classifier.vectors, "seen": self.seen}
        archive.save(Path(path), KIND, meta, arrays)

    @classmethod
    def load(cls, path: Path | str) -> "Model":
        meta, arrays = archive.load(Path(path), KIND)

        def part(kind: Any, prefix: str) -> Any:
            return kind(*(arrays[f"{prefix}/{field.name}"] for field in fields(kind)))

        try:
            machine = part(_MACHINES[meta["machine"]], meta["machine"])
            scaling, choice = part(Scaling, "scaling"), Choice(**meta["choice"])
            return cls(
                meta["classes"],
                check_framing(meta["framing"]),
                unpack(meta["features"], arrays),
                meta["widths"],
                Classifier(scaling, arrays["vectors"], machine, choice),
                meta["object_size"],
                arrays["seen"],
                meta["settings"],
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Copy or train it again.") from error
