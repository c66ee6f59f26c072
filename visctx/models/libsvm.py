"""A model and its features in LIBSVM's own text formats."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from visctx.annotations.splits import SPLITS
from visctx.classify.classifier import Classifier
from visctx.classify.kernel import DistancesTo, gaussian
from visctx.classify.scaling import chunks
from visctx.classify.svm import Svm
from visctx.datasets.dataset import Dataset, as_dataset
from visctx.errors import InputError
from visctx.extraction.engine import Engine
from visctx.formats.names import find_classes
from visctx.formats.tables import write_csv
from visctx.models.adapters import VisctxModel, as_model
from visctx.storage.atomic import claim_folder, replacing

KIND = "export"  # marks an output folder as holding one


class _Form(NamedTuple):
    """A classifier in LIBSVM's terms."""

    kernel: list[str]  # its lines in the header
    svm: Svm
    vectors: np.ndarray
    inputs_of: Callable[[np.ndarray], Iterable[np.ndarray]]  # from scaled features


def export_libsvm(
    model: VisctxModel,
    folder: Path | str,
    dataset: Dataset | Path | str | None = None,
    engine: Engine | None = None,
) -> list[Path]:
    """Write ``svm.model``, ``classes.csv`` and, for each split of `dataset`, ``<split>.libsvm``.

    Features are written as LIBSVM needs them for this model. Classes are numbered from 1, and a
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
    if not isinstance(classifier, Classifier):
        raise InputError(
            f"This model is a {classifier.route}, which cannot be exported. Those of the presets "
            "paper and tuned can. Or take the features from 'visctx extract'."
        )
    claim_folder(folder, KIND)
    numbers = range(1, len(model.classes) + 1)
    kernel, svm, vectors, inputs_of = _as_libsvm(classifier)
    header = [
        "svm_type c_svc",
        *kernel,
        f"nr_class {len(numbers)}",
        f"total_sv {len(vectors)}",
        f"rho {_spaced(svm.rho.tolist())}",
        f"label {_spaced(numbers)}",
        f"nr_sv {_spaced(svm.counts.tolist())}",
        "SV",
    ]
    written = [folder / "svm.model", folder / "classes.csv"]
    _write_rows(written[0], header, map(_spaced, svm.coefficients.T.tolist()), vectors)
    write_csv(written[1], pd.DataFrame({"number": numbers, "class": model.classes}))
    if dataset is not None:
        samples = model.adapted(dataset.samples)
        features = model.feature_values(samples, engine or model.engine or Engine())
        values = classifier.blocks[0].scale(features)
        known = [str(name) for name in model.classes]
        labels = np.add(find_classes(dataset.column("label"), known, distinct=True), 1)
        for split in dataset.splits:
            rows = dataset.rows(split)
            written.append(folder / f"{split}.libsvm")
            _write_rows(written[-1], [], map(str, labels[rows]), inputs_of(values[rows]))
    for earlier in {folder / f"{split}.libsvm" for split in SPLITS} - set(written):
        earlier.unlink(missing_ok=True)  # scaled for another model
    return written


def _as_libsvm(classifier: Classifier) -> _Form:
    vectors, solution = classifier.blocks[0].vectors, classifier.solution
    gamma = classifier.hyperparameters.gamma
    if isinstance(solution, Svm):
        return _Form(["kernel_type rbf", f"gamma {gamma!r}"], solution, vectors, iter)

    to_vectors = DistancesTo(vectors.astype(float))

    def kernel_rows(values: np.ndarray) -> Iterator[np.ndarray]:
        for rows in chunks(values):
            yield from gaussian(to_vectors(rows.astype(float)), gamma, np.float64)

    # Ridge regression is linear in the kernel's values. With a class's coefficients as its one
    # support vector, the decision between two classes is the difference of their scores.
    classes = solution.classes
    signs = np.where(np.arange(classes - 1)[:, None] >= np.arange(classes), 1.0, -1.0)
    svm = Svm(signs, counts=np.ones(classes, int), rho=np.zeros(math.comb(classes, 2)))
    return _Form(["kernel_type linear"], svm, solution.coefficients, kernel_rows)


@cache
def _template(width: int) -> str:
    return " ".join(f"{index}:%.9g" for index in range(1, width + 1))


def _spaced(values: Iterable[float]) -> str:
    return " ".join(map(repr, values))


def _write_rows(
    path: Path, header: list[str], leads: Iterable[str], values: Iterable[np.ndarray]
) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{line}\n" for line in header)
        for lead, row in zip(leads, values, strict=True):
            file.write(f"{lead} {_template(len(row)) % tuple(row.tolist())}\n")
