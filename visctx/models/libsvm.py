"""A model and its features in LIBSVM's own text formats."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from visctx.annotations.splits import SPLITS
from visctx.classify.classifier import Classifier
from visctx.classify.limits import EXACT_ROWS
from visctx.classify.svm import Svm
from visctx.datasets.dataset import Dataset, as_dataset
from visctx.errors import InputError
from visctx.extraction.engine import Engine
from visctx.formats.names import find_classes
from visctx.formats.tables import write_csv
from visctx.models.adapters import VisctxModel, as_model
from visctx.storage.atomic import claim_folder, replacing

KIND = "export"  # marks an output folder as holding one


def export_libsvm(
    model: VisctxModel,
    folder: Path | str,
    dataset: Dataset | Path | str | None = None,
    engine: Engine | None = None,
) -> list[Path]:
    """Write ``svm.model``, ``classes.csv`` and, for each split of `dataset`, ``<split>.libsvm``.

    Features are written as the SVM sees them, already scaled. Classes are numbered from 1, and a
    class that the model does not know is 0. Returns the paths of the files.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=4, backgrounds=4, views=1)
    >>> model = visctx.train(toys, preset="paper", features="gist256")
    >>> [path.name for path in visctx.export_libsvm(model, "exported", toys)][:3]
    ['svm.model', 'classes.csv', 'train.libsvm']
    """
    model, folder = as_model(model), Path(folder)
    dataset = None if dataset is None else as_dataset(dataset)
    classifier = model.classifier
    if not (isinstance(classifier, Classifier) and isinstance(svm := classifier.solution, Svm)):
        raise InputError(
            f"This model is a {classifier.route}, which LIBSVM cannot express. The presets paper "
            f"and tuned give an SVM, on up to {EXACT_ROWS:,} rows. Or take the features from "
            "'visctx extract'."
        )
    (block,) = classifier.blocks
    claim_folder(folder, KIND)
    numbers = range(1, len(model.classes) + 1)
    header = [
        "svm_type c_svc",
        "kernel_type rbf",
        f"gamma {classifier.hyperparameters.gamma!r}",
        f"nr_class {len(numbers)}",
        f"total_sv {len(block.vectors)}",
        f"rho {_spaced(svm.rho.tolist())}",
        f"label {_spaced(numbers)}",
        f"nr_sv {_spaced(svm.counts.tolist())}",
        "SV",
    ]
    written = [folder / "svm.model", folder / "classes.csv"]
    _write_rows(written[0], header, map(_spaced, svm.coefficients.T.tolist()), block.vectors)
    write_csv(written[1], pd.DataFrame({"number": numbers, "class": model.classes}))
    if dataset is not None:
        samples = model.adapted(dataset.samples)
        values = block.scale(model.feature_values(samples, engine or model.engine or Engine()))
        known = [str(name) for name in model.classes]
        labels = np.add(find_classes(dataset.column("label"), known, distinct=True), 1)
        for split in dataset.splits:
            rows = dataset.rows(split)
            written.append(folder / f"{split}.libsvm")
            _write_rows(written[-1], [], map(str, labels[rows]), values[rows])
    for earlier in {folder / f"{split}.libsvm" for split in SPLITS} - set(written):
        earlier.unlink(missing_ok=True)  # scaled for another model
    return written


def _spaced(values: Iterable[float]) -> str:
    return " ".join(map(repr, values))


def _write_rows(path: Path, header: list[str], leads: Iterable[str], values: np.ndarray) -> None:
    template = " ".join(f"{index}:%.9g" for index in range(1, values.shape[1] + 1))
    with replacing(path) as scratch, scratch.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{line}\n" for line in header)
        for lead, row in zip(leads, values, strict=True):
            file.write(f"{lead} {template % tuple(row.tolist())}\n")
