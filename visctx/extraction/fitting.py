"""Fitting extractors on training rows. For HMAX, this samples the dictionary of patches."""

from collections.abc import Sequence

import numpy as np

from visctx.datasets.samples import Samples, Windows
from visctx.extraction.cache import Cache
from visctx.extraction.dictionary import pack, unpack
from visctx.extraction.feature import Feature
from visctx.features.backbone import Pretrained
from visctx.features.hmax import Hmax
from visctx.storage.digests import array_digest, digest


def fit_features(
    features: Sequence[Feature],
    training: Samples,
    labels: np.ndarray | None,
    *,
    cache: Cache | None,
    device: str,
    jobs: int | None,
) -> list[Feature]:
    """Return a fitted copy of each feature.

    HMAX features with equal settings share one dictionary, from the tightest of their windows.
    """
    from sklearn.base import clone

    def fit(feature: Feature, targets: np.ndarray | None) -> Feature:
        fresh = Feature(clone(feature.extractor), feature.window)
        if isinstance(fresh.extractor, Pretrained):
            return Feature(fresh.extractor.using(fresh.extractor.network).fit(), feature.window)
        if fresh.is_built_in and not fresh.learns:
            return fresh
        key = None
        if cache and fresh.stored:
            of_targets = None if targets is None else array_digest(targets)
            key = digest(fresh.key, array_digest(training.window_keys), of_targets)
        if earlier := _read(cache, key):
            return earlier
        extractor = fresh.running_on(device, jobs)
        extractor.fit(Windows(training, feature.window), targets)
        fitted = Feature(extractor, feature.window)
        # Another machine may have been first, with other rounding. Then all use its result.
        if earlier := _read(cache, key):
            return earlier
        if cache and key and fitted.is_storable:
            descriptions, arrays = pack([fitted])
            cache.write("extractors", key, {"features": descriptions}, arrays)
        return fitted

    fitted, dictionaries = {}, {}
    for feature in sorted(features, key=lambda feature: feature.window):
        if isinstance(feature.extractor, Hmax):
            settings = Feature(clone(feature.extractor), 0)
            shared = settings.key if settings.stored else id(feature)
            if shared not in dictionaries:
                dictionaries[shared] = fit(feature, None).extractor
            fitted[feature] = Feature(dictionaries[shared], feature.window)
        else:
            fitted[feature] = fit(feature, labels)
    return [fitted[feature] for feature in features]


def _read(cache: Cache | None, key: str | None) -> Feature | None:
    stored = cache.read("extractors", key) if cache and key else None
    return unpack(stored[0]["features"], stored[1])[0] if stored else None
