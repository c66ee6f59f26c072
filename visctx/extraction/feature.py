"""A feature is an extractor on a window, named like ``hmax256``."""

import copy
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from visctx.errors import InputError, some
from visctx.extraction.registry import BUILT_IN, build, class_of, entry_point, kind_of, plug_ins
from visctx.extraction.storing import restore_extractor, split_state
from visctx.features.backbone import Backbone, Dinov2, Pretrained
from visctx.features.box_size import BoxSize
from visctx.features.extractor import Extractor
from visctx.features.hmax import Hmax
from visctx.storage.digests import array_digest, digest

LARGEST_WINDOW = 4096
PAPER_FEATURES = ("hmax256", "gist512")


@dataclass(frozen=True, eq=False)
class Feature:
    """A scikit-learn transformer of images, and the side of the window that it sees.

    Parameters
    ----------
    extractor : transformer
        Its `transform` takes a list of uint8 (window, window, 3) arrays and gives one row each.
    window : int
        Pixels. With 0, the extractor gets the object's box as it is in the image.
    """

    extractor: Any
    window: int

    @cached_property
    def kind(self) -> str:
        """The extractor's registered name, or else its class's."""
        return kind_of(class_of(self.extractor))

    @property
    def name(self) -> str:
        """Its kind and window, as in ``hmax256``, with a hyphen between digits: ``dinov2-256``."""
        return f"{self.kind}{'-' * self.kind[-1].isdigit()}{self.window or ''}"

    @property
    def is_built_in(self) -> bool:
        return self.kind in BUILT_IN

    @property
    def learns(self) -> bool:
        """Whether its values depend on what it was fitted on."""
        extractor = self.extractor
        if self.is_built_in:
            return type(extractor).fit not in (Extractor.fit, Pretrained.fit)
        from sklearn.base import BaseEstimator
        from sklearn.utils import get_tags

        return not isinstance(extractor, BaseEstimator) or get_tags(extractor).requires_fit

    @cached_property
    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        """The JSON and arrays that `restore_extractor` needs, or None if there are none."""
        point = entry_point(self.kind)
        if point is None or point.load() is not class_of(self.extractor):
            return None
        try:
            description, arrays = split_state(self.extractor)
        except (TypeError, ValueError):
            return None
        release = point.dist.version if point.dist else None
        version = getattr(self.extractor, "version", release)
        return {"kind": self.kind, "window": self.window, "version": version, **description}, arrays

    @cached_property
    def is_storable(self) -> bool:
        """Whether a copy restored from `stored` gives the same values as the fitted original."""
        if self.stored is None or self.is_built_in:
            return self.stored is not None
        side = self.window or 64
        windows = list(np.random.default_rng(0).integers(256, size=(2, side, side, 3), dtype="u1"))
        try:
            restored = restore_extractor(*self.stored).transform(windows)
        except (AttributeError, TypeError, ValueError):
            return False
        return np.allclose(restored, self.extractor.transform(windows), rtol=1e-4, atol=1e-6)

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the values of a storable feature, given a window's pixels."""
        assert self.stored is not None
        description, arrays = self.stored
        contents = [(name, array_digest(array)) for name, array in sorted(arrays.items())]
        return digest(json.dumps(description, sort_keys=True), contents)

    def running_on(self, device: str, jobs: int | None) -> Any:
        """Return the extractor, set to a device and a number of cores if it is built in."""
        if not isinstance(self.extractor, Extractor | Pretrained):
            return self.extractor
        wanted, extractor = {"device": device, "jobs": jobs}, copy.copy(self.extractor)
        known = extractor.get_params(deep=False)
        return extractor.set_params(**{k: value for k, value in wanted.items() if k in known})


def parse_features(
    given: str | Iterable[str | Feature | tuple[Any, int]], *, seed: int = 0, patches: int = 1000
) -> list[Feature]:
    """Make features from names (``"hmax256,gist512"``) or (transformer, window) pairs.

    `seed` and `patches`, the size of the dictionary, apply to HMAX where it is given by name.
    """
    features = []
    for entry in re.findall(r"[^,+\s]+", given) if isinstance(given, str) else given:
        if isinstance(entry, str):
            feature = _from_name(entry)
            if isinstance(feature.extractor, Hmax):
                feature.extractor.set_params(seed=seed, patches_per_size=_per_size(patches))
        else:
            feature = entry if isinstance(entry, Feature) else Feature(*entry)
        if isinstance(feature.extractor, BoxSize) and feature.window:
            raise InputError("The feature 'size' measures the box, so it takes no window.")
        least = getattr(feature.extractor, "least_side", 0)
        usual = 280 if feature.kind == "pooled" else 256
        if not least <= feature.window <= LARGEST_WINDOW:
            raise InputError(
                f"The window of {feature.kind} is {feature.window} pixels. Give one from "
                f"{least} to {LARGEST_WINDOW}, as in {Feature(feature.extractor, usual).name}."
            )
        features.append(feature)
    names = [feature.name for feature in features]
    if not names or len(set(names)) < len(names):
        raise InputError(f"The features are '{some(names)}'. Name at least one, and none twice.")
    return features


def with_backbone(
    features: list[Feature], backbone: str | Path | Backbone | None, *, has_moved: bool = False
) -> list[Feature]:
    """Return the features with another network in those that have one. None changes nothing.

    ``dinov2`` keeps its network, unless `backbone` is where that `has_moved` to.
    """
    if backbone is None:
        return features
    open_to_it = [feature for feature in features if isinstance(feature.extractor, Pretrained)]
    if not has_moved:
        open_to_it = [feature for feature in open_to_it if type(feature.extractor) is not Dinov2]
    if not open_to_it:
        raise InputError(
            f"A backbone is given, but {' + '.join(feature.name for feature in features)} has no "
            "use for one. It serves the preset deep, and features such as backbone256."
        )
    return [
        Feature(own.extractor.using(backbone), own.window) if own in open_to_it else own
        for own in features
    ]


def _per_size(patches: int) -> int:
    if patches < 4 or patches % 4:
        raise InputError(f"{patches} patches cannot be shared by 4 sizes. Give a multiple of 4.")
    return patches // 4


def _from_name(name: str) -> Feature:
    kinds = [*BUILT_IN, *plug_ins()]
    for kind in sorted(kinds, key=len, reverse=True):
        if match := re.fullmatch(rf"{re.escape(kind)}-?(\d{{0,9}})", name, re.IGNORECASE):
            return Feature(build(kind, {}), int(match[1] or 0))
    raise InputError(
        f"The feature '{name}' is unknown. Give an extractor and a window, such as hmax256 or "
        f"gist512. The extractors are {', '.join(sorted(kinds))}."
    )
