"""visctx's own trained model, and its file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from visctx.classify.classifier import Classifier, FeatureValues, class_probabilities
from visctx.classify.discriminant import ContextDiscriminant
from visctx.datasets.samples import Samples
from visctx.datasets.windows import check_framing
from visctx.errors import InputError
from visctx.extraction.dictionary import VERSION_1_READING, pack, unpack
from visctx.extraction.engine import Engine
from visctx.extraction.feature import Feature, with_backbone
from visctx.formats.images import IntensityRange
from visctx.models.classifier_arrays import (
    from_named_arrays,
    named_arrays,
    pack_classifier,
    unpack_classifier,
)
from visctx.models.familiarity import STATISTICS, Familiarity
from visctx.models.inputs import as_samples, with_boxes
from visctx.models.predictor import Predictor
from visctx.models.training_record import TrainingRecord
from visctx.storage import archive

if TYPE_CHECKING:
    from visctx.models.prediction import Predictions

logger = logging.getLogger(__name__)

KIND = "model"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model(Predictor):
    """Fitted extractors and a classifier of their concatenated features (Marat & Itti 2012).

    `train` makes one. It holds all that prediction needs, and it is a `Predictor`.

    Attributes
    ----------
    classes : list
        The class of each column of probabilities.
    framing : {"native", "box", "whole"}
        How windows were cut in training, and so in prediction.
    fill : {"grey", "reflection"}
        What windows show outside the image. Only models of format version 1 reflect.
    object_size : float or None
        The median longer side of the training boxes, in pixels.
    intensity_range : (low, high), str or None
        How 16-bit and float images are scaled, as found from the training images.
    settings : dict
        The preset, the seed, the numbers of rows and groups, and what the preset chose.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=4, backgrounds=4, views=1)
    >>> visctx.train(toys, preset="paper", features="gist256").save("toys.model")
    >>> model = visctx.Model.load("toys.model")
    >>> model
    <Model: 2 classes, gist256, native framing>
    >>> image = toys.samples.images[0].load()
    >>> model.predict(image).labels
    ['car']
    >>> model([image], [[352, 232, 608, 488]]).shape
    (1, 2)
    """

    classes: list[Any]
    framing: str
    fill: str
    features: list[Feature]
    widths: list[int]  # the number of values of each feature
    classifier: Classifier | ContextDiscriminant
    object_size: float | None
    intensity_range: IntensityRange
    training: TrainingRecord
    familiarity: Familiarity | None
    settings: dict[str, Any]
    engine: Engine | None = None  # for calls that name none; it is not stored

    def __repr__(self) -> str:
        features = " + ".join(feature.name for feature in self.features)
        return f"<Model: {len(self.classes)} classes, {features}, {self.framing} framing>"

    def __call__(self, images: Sequence[np.ndarray], boxes: np.ndarray) -> np.ndarray:
        """Return the probabilities of one box per image, of shape (images, classes)."""
        samples = as_samples(with_boxes(images, boxes), self.framing)
        return self.probabilities(samples, self.engine or Engine(cache=None))

    def predict(self, images: Any, **options: Any) -> "Predictions":
        """Classify images, or objects in them. This is `visctx.predict` with this model."""
        from visctx.models.prediction import predict

        return predict(self, images, **options)

    def adapted(self, samples: Samples) -> Samples:
        """Return the samples with the framing, the fill and the intensity range of training."""
        return self._read_as_in_training(samples.framed(self.framing))

    def _read_as_in_training(self, samples: Samples) -> Samples:
        return replace(samples, fill=self.fill).with_intensity_range(self.intensity_range)

    def warn_of_missing_boxes(self, samples: Samples) -> None:
        if self.object_size and np.isnan(samples.boxes.xyxy).any():
            logger.warning(
                "This model classifies objects in boxes, so each image without one is taken as one "
                "object's crop. For scenes, give the objects' boxes."
            )

    def score_samples(self, samples: Samples, engine: Engine | None = None) -> np.ndarray:
        """Score samples from their cached features, so that known images need no decoding."""
        return self.probabilities(samples, engine or self.engine or Engine())

    def probabilities(self, samples: Samples, engine: Engine) -> np.ndarray:
        """Return calibrated probabilities, of shape (rows, classes)."""
        if not len(samples):
            return np.empty((0, len(self.classes)))
        return self._classify(self.feature_values(samples, engine), engine)

    def _classify(self, values: FeatureValues, engine: Engine) -> np.ndarray:
        if isinstance(self.classifier, ContextDiscriminant):
            return self.classifier.probabilities(values)
        return class_probabilities([self.classifier], values, jobs=engine.jobs)[0]

    @property
    def _has_context_blocks(self) -> bool:
        """A whole image has no object that could be told from its context."""
        return self.framing != "whole" and len(self.settings["weights"]) > 1

    def score_with_and_without_context(
        self, samples: Samples, engine: Engine | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Also return the probabilities from the object's block alone, if the model can tell."""
        classifier, engine = self.classifier, engine or self.engine or Engine()
        if not (isinstance(classifier, ContextDiscriminant) and self._has_context_blocks):
            return self.probabilities(samples, engine), None
        values = self.feature_values(samples, engine)
        return classifier.probabilities(values), classifier.probabilities(values, context=False)

    def probabilities_and_unfamiliar(
        self, samples: Samples, engine: Engine
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Also mark the rows that are unlike the training images, in the same pass over them."""
        if not (self.familiarity and len(samples)):
            return self.probabilities(samples, engine), None
        values = self.feature_values(samples, engine, STATISTICS)
        return self._classify(values, engine), self.familiarity.unfamiliar(values[STATISTICS])

    def feature_values(self, samples: Samples, engine: Engine, *more: Feature) -> FeatureValues:
        features = [*self.features, *more]
        blocks = engine.extract(self._read_as_in_training(samples), features)
        return dict(zip(features, blocks, strict=True))

    def to_dict(self) -> dict[str, Any]:
        """Return what ``visctx train --json`` prints about the model."""
        summary = {
            "name": f"the {self.settings.get('preset')} model",
            # The best accuracy of a search overstates that on new rows, so none is given.
            "cross_validated_accuracy": None,
            **self.settings,
            "classes": self.classes,
            "framing": self.framing,
            "fill": self.fill,
            "features": [feature.name for feature in self.features],
            "route": self.classifier.route,
            "intensity_range": self.intensity_range,
        }
        if isinstance(self.classifier, Classifier):
            chosen, vectors = self.classifier.hyperparameters, len(self.classifier.support)
            summary |= {"support_vectors": vectors, "C": chosen.cost, "gamma": chosen.gamma}
        return summary

    def save(self, path: Path | str, *, thumbnails: bool = True) -> None:
        """Write one file of arrays and JSON, which every later visctx opens.

        With `thumbnails`, it holds each training image at 64 x 64 pixels, by which `evaluate`
        recognises copies. Leave them out before you share a model of private images.
        """
        descriptions, arrays = pack(self.features)
        about_classifier, classifier_arrays = pack_classifier(self.classifier)
        meta = {
            "classes": self.classes,
            "framing": self.framing,
            "fill": self.fill,
            "features": descriptions,
            "widths": self.widths,
            **about_classifier,
            "object_size": self.object_size,
            "intensity_range": self.intensity_range,
            "settings": self.settings,
        }
        training = self.training if thumbnails else replace(self.training, thumbnails=[])
        arrays |= {**classifier_arrays, **training.to_arrays()}
        if self.familiarity:
            arrays |= named_arrays("familiarity", self.familiarity)
        archive.save(Path(path), KIND, meta, arrays)

    @classmethod
    def load(cls, path: Path | str, *, backbone: str | Path | None = None) -> "Model":
        """Open a model file. No code runs but that of installed extractors.

        `backbone` says where its pretrained network is now, if that has moved.
        """
        meta, arrays = archive.load(Path(path), KIND)
        if meta["format_version"] == 1:
            meta |= VERSION_1_READING
            meta["settings"] = {"scaling": "value", **meta.get("settings", {})}
            # It knew its training images only by their digests.
            arrays = TrainingRecord(np.empty(0), [], np.empty(0, "S32")).to_arrays() | arrays
        try:
            features = with_backbone(unpack(meta["features"], arrays), backbone, has_moved=True)
            familiarity = None
            if any(name.startswith("familiarity/") for name in arrays):
                familiarity = from_named_arrays(Familiarity, "familiarity", arrays)
            return cls(
                classes=meta["classes"],
                framing=check_framing(meta["framing"]),
                fill=meta["fill"],
                features=features,
                widths=meta["widths"],
                classifier=unpack_classifier(meta, arrays, features),
                object_size=meta["object_size"],
                intensity_range=meta["intensity_range"],
                training=TrainingRecord.from_arrays(arrays),
                familiarity=familiarity,
                settings=meta["settings"],
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Copy or train it again.") from error
