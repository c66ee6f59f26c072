"""What a model remembers of its training images, so that it is never tested on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from visctx.annotations.boxes import GROUP_NAMES
from visctx.datasets.samples import ImageSource, Samples, load_checked
from visctx.errors import InputError
from visctx.extraction.engine import Engine
from visctx.formats.frames import origin_key
from visctx.formats.grouping.thumbnails import Thumbnail
from visctx.formats.tables import to_number
from visctx.storage.digests import array_digest, digest

if TYPE_CHECKING:
    from visctx.datasets.dataset import Dataset

_VERSION = 1  # part of the cache key: raise it when `Thumbnail.of` gives other pixels


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """Three ways to recognise a training image: by its file, its pixels or its group's name."""

    digests: np.ndarray  # of the files, arrays or drawn images, sorted
    thumbnails: list[Thumbnail]  # one per digest, or none
    group_keys: np.ndarray  # hashes of the groups' names

    @classmethod
    def of(cls, samples: Samples, group_names: Iterable[Any], engine: Engine) -> "TrainingRecord":
        digests, rows = np.unique(np.array(samples.digests(), dtype="S32"), return_index=True)
        in_order = np.argsort(rows)  # drawn images are much faster in the order of their rows
        keys = np.array(sorted(set(map(_group_key, set(group_names))) - {""}), dtype="S32")
        entry = "extractors", digest("thumbnails", array_digest(digests), _VERSION)
        if engine.cache and (stored := engine.cache.read(*entry)):
            return cls(digests, cls.from_arrays(stored[1]).thumbnails, keys)
        thumbnails = _thumbnails(samples.take(rows[in_order]), engine.jobs)
        record = cls(digests, [thumbnails[k] for k in np.argsort(in_order)], keys)
        if engine.cache:
            engine.cache.write(*entry, {}, record.to_arrays())
        return record

    def to_arrays(self) -> dict[str, np.ndarray]:
        sizes = [(len(own.jpeg), own.source_side) for own in self.thumbnails]
        return {
            "seen": self.digests,
            "seen_groups": self.group_keys,
            "thumbnails/jpeg": np.frombuffer(b"".join(t.jpeg for t in self.thumbnails), np.uint8),
            "thumbnails/sizes": np.array(sizes, np.int64).reshape(-1, 2),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "TrainingRecord":
        jpeg, sizes = arrays["thumbnails/jpeg"].tobytes(), arrays["thumbnails/sizes"]
        ends = np.cumsum(sizes[:, 0]).tolist()
        thumbnails = [
            Thumbnail(jpeg[end - length : end], side)
            for end, (length, side) in zip(ends, sizes.tolist(), strict=True)
        ]
        return cls(arrays["seen"], thumbnails, arrays["seen_groups"])

    def seen(self, dataset: "Dataset", rows: np.ndarray, jobs: int | None) -> np.ndarray:
        """Mark those of a dataset's `rows` that show a training image, or share its group."""
        samples = dataset.samples
        digests = np.array([_digest_if_present(image) for image in samples.images], dtype="S32")
        seen = np.isin(digests, self.digests)
        for column in set(GROUP_NAMES) & set(dataset.table) if len(self.group_keys) else ():
            keys = {name: _group_key(name) for name in set(dataset.table[column])}
            seen |= np.isin(dataset.table[column].map(keys).to_numpy("S32"), self.group_keys)
        # A dataset that holds every training image has already put their copies in their groups.
        is_grouped = dataset.is_study or "groups" in dataset.recipe
        if self.thumbnails and not (is_grouped and np.isin(self.digests, digests).all()):
            from visctx.formats.grouping.copies import has_copy

            unknown = rows[~seen[rows]]
            images = samples.boxes.image[unknown]
            _, first, same = np.unique(images, return_index=True, return_inverse=True)
            thumbnails = _thumbnails(samples.take(unknown[first]), jobs)
            seen[unknown] = has_copy(thumbnails, self.thumbnails, jobs)[same]
        groups = dataset.table["group"]
        # The study tests learned items on new backgrounds on purpose, so its groups may recur.
        return (seen if dataset.is_study else groups.isin(groups[seen]).to_numpy())[rows]


def _thumbnails(samples: Samples, jobs: int | None) -> list[Thumbnail]:
    from visctx.formats.grouping.copies import make_thumbnails

    return make_thumbnails(load_checked, samples.with_intensity_range(None).images, jobs)


def _group_key(name: Any) -> str:
    """Hash a group's name. A bare number gives "", since every dataset may have a group 1."""
    key = origin_key(str(name))
    return digest(key) if key and to_number(key) is None else ""


def _digest_if_present(image: ImageSource) -> str:
    # A missing image of another split is no obstacle, and one of this split is reported later.
    try:
        return image.digest()
    except InputError:
        return ""
