"""Fitted features as JSON and arrays, in a dictionary file, a model file or the cache."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx.datasets.samples import Samples
from visctx.datasets.windows import REFLECTION
from visctx.errors import InputError
from visctx.extraction.feature import Feature, parse_features
from visctx.extraction.registry import ENTRY_POINTS
from visctx.extraction.storing import restore_extractor
from visctx.formats.images import RANGE_BY_BIT_DEPTH
from visctx.storage import archive

KIND = "dictionary"
#: How models and dictionaries of format version 1 read images. They did not record it.
VERSION_1_READING: dict[str, Any] = {"intensity_range": RANGE_BY_BIT_DEPTH, "fill": REFLECTION}


def pack(features: Iterable[Feature]) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """Return several fitted features as a list for JSON and one set of arrays."""
    descriptions, arrays = [], dict[str, np.ndarray]()
    for k, feature in enumerate(features):
        if feature.stored is None or not feature.is_storable:
            raise InputError(
                f"{feature.name} works in memory only. To be stored, an extractor needs an entry "
                f"point in the group '{ENTRY_POINTS}', and all its state in JSON parameters and "
                "in attributes that end in an underscore and hold arrays or JSON."
            )
        descriptions.append(feature.stored[0])
        arrays |= {f"feature{k}/{name}": array for name, array in feature.stored[1].items()}
    return descriptions, arrays


def unpack(descriptions: list[dict[str, Any]], arrays: Mapping[str, np.ndarray]) -> list[Feature]:
    """Restore the features that `pack` took apart."""
    features = []
    for k, description in enumerate(descriptions):
        own = {name.removeprefix(f"feature{k}/"): array for name, array in arrays.items()}
        features += parse_features([(restore_extractor(description, own), description["window"])])
    return features


def read_dictionary(path: Path, samples: Samples) -> tuple[list[Feature], Samples]:
    """Return the fitted features of a dictionary or a model, and `samples` read as for those."""
    meta, arrays = archive.load(path, "model" if archive.kind_of(path) == "model" else KIND)
    reading = VERSION_1_READING if meta["format_version"] == 1 else meta
    samples = replace(samples, fill=reading["fill"])
    return unpack(meta["features"], arrays), samples.with_intensity_range(
        reading["intensity_range"]
    )


def write_dictionary(path: Path, features: list[Feature], settings: Mapping[str, Any]) -> None:
    """Store fitted features, with the intensity range and the fill among these `settings`."""
    descriptions, arrays = pack(features)
    reading = {key: settings[key] for key in VERSION_1_READING}
    archive.save(path, KIND, {"features": descriptions, **reading}, arrays)
