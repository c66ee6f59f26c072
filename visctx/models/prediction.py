"""A model's answers for new images: whole, at given boxes, or where attention goes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from visctx.backend.threads import ordered_map
from visctx.datasets.samples import FilePicture, Subjects, load_checked
from visctx.datasets.windows import BOX_SIDE
from visctx.errors import InputError, some
from visctx.extraction.engine import Engine
from visctx.features import early
from visctx.features.extractor import check_image
from visctx.features.saliency import fixations, saliency
from visctx.formats.images import list_images
from visctx.models.model import Model

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

KIND = "prediction"  # of the folder that holds their pictures
OBJECT_WINDOW = 256  # pixels; features on wider windows count as context
_DONORS = 256


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    classes: list[Any]
    subjects: Subjects
    probabilities: np.ndarray

    def records(self) -> list[dict[str, Any]]:
        """One dict per answer. A chosen place has its centre, `x` and `y`, and its `box`."""
        records = []
        rows = zip(self.subjects.pictures, self.subjects.boxes, self.probabilities, strict=True)
        for picture, box, chances in rows:
            record = {"image": picture.name, "label": self.classes[chances.argmax()]}
            if np.isfinite(box).all():
                x, y = ((box[:2] + box[2:]) / 2).tolist()
                record |= {"x": x, "y": y, "box": box.tolist()}
            record["probabilities"] = dict(zip(self.classes, chances.tolist(), strict=True))
            records.append(record)
        return records

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.json_normalize(self.records())

    def __repr__(self) -> str:
        return f"<Predictions: {len(self.subjects)} rows>"

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(max_rows=40, float_format="{:.3f}".format)


def predict(
    model: Model,
    images: Sequence[Path | str],
    *,
    boxes: Path | str | None = None,
    attend: int | None = None,
    object_size: float | None = None,
    engine: Engine | None = None,
) -> Predictions:
    """Classify image files, and the images in folders.

    Parameters
    ----------
    boxes
        An annotation or result file: every box that it has in these images is classified.
    attend
        Classify this many of the most salient places of each image.
    object_size
        The side, in pixels, of the box around such a place. By default, the median in training.
    """
    engine = engine or Engine()
    paths = [
        p
        for given in map(Path, images)
        for p in (list_images(given) if given.is_dir() else [given])
    ]
    if not paths:
        raise InputError(f"There are no images in {some(images)}.")
    if boxes and attend:
        raise InputError("--boxes and --attend both choose the places. Give one of them.")
    if object_size and not attend:
        raise InputError("--object-size is the size of what --attend finds. Give --attend too.")
    if boxes:
        from visctx.datasets.importing.annotated import boxes_in

        subjects = Subjects.of_files(*boxes_in(Path(boxes), paths), model.framing)
    elif attend:
        subjects = _attended(model, paths, attend, object_size, engine)
    else:
        if model.framing == "box":
            logger.info(
                "Each image is taken as one object's box. For more, give --boxes or --attend."
            )
        subjects = Subjects.of_files(paths, None, model.framing)
    return Predictions(model.classes, subjects, model.probabilities(subjects, engine))


def _attended(
    model: Model, paths: list[Path], count: int, size: float | None, engine: Engine
) -> Subjects:
    def look(path: Path) -> np.ndarray:
        image = check_image(
            load_checked(FilePicture(path)), early.LEAST_SIDE, "attention", str(path)
        )
        places = fixations(saliency(image, device=engine.device), count)
        if len(places) < count:
            logger.info(f"{path} has only {len(places)} salient places.")
        return places[:, ::-1]

    # A native model knows objects of about BOX_SIDE pixels, so another size calls for rescaling.
    framing = "box" if size and model.framing == "native" else model.framing
    size = size or model.object_size or (BOX_SIDE if model.framing == "native" else None)
    if size is None:
        raise InputError("This model was trained on whole images. Give --object-size, in pixels.")
    places = list(ordered_map(look, paths, engine.jobs))
    centres = np.concatenate(places)
    owners = [path for path, own in zip(paths, places, strict=True) for _ in own]
    return Subjects.of_files(owners, np.hstack([centres - size / 2, centres + size / 2]), framing)


def contributions(model: Model, subject: Subjects, engine: Engine) -> dict[str, np.ndarray]:
    """One row's probabilities given neither kind of feature, the object's, the context's, or both.

    What is not given is borrowed from training rows, and the probabilities are averaged over them.
    """
    classifier = model.classifier
    own = classifier.scaling(engine.extract(subject, model.features))
    donors = classifier.vectors[:: -(-len(classifier.vectors) // _DONORS)]
    wide = np.repeat([feature.window > OBJECT_WINDOW for feature in model.features], model.widths)
    given: dict[str, Any] = {"neither": False, "object": ~wide, "context": wide, "both": True}
    return {
        name: classifier.probabilities([np.where(kept, own, donors)], scaled=True).mean(axis=0)
        for name, kept in given.items()
    }
