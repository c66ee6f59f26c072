"""The flow from samples to feature values: windows, cache look-up, compute, cache write."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec

import numpy as np

from visctx import progress
from visctx.backend import select
from visctx.datasets.samples import Samples
from visctx.errors import and_more
from visctx.extraction.blocks import FeatureBlocks
from visctx.extraction.cache import Cache
from visctx.extraction.compute import Batch, compute
from visctx.extraction.feature import Feature
from visctx.extraction.fitting import fit_features
from visctx.features.backbone import Pretrained
from visctx.features.network import has_torch_gpu

_ROWS_FOR_A_BAR = 10  # fewer rows get no progress bar


@dataclass(frozen=True)
class Engine:
    """Where features are computed and kept.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
    jobs : int, optional
        CPU cores to use; all by default.
    cache : Cache or None
        By default, the folder that the command line uses. None keeps nothing on disk.
    scheduler : str, optional
        The address of a dask.distributed scheduler whose workers compute the features.

    Attributes
    ----------
    tally : Counter
        How many rows this engine has "computed", and how many it has "reused" from the cache.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=2, backgrounds=4, views=1)
    >>> engine = visctx.Engine(device="cpu", jobs=1, cache=None)
    >>> _ = visctx.extract(toys, features="gist256", engine=engine)
    >>> engine.tally["computed"]
    16
    """

    device: str = "auto"
    jobs: int | None = None
    cache: Cache | None = field(default_factory=Cache)
    scheduler: str | None = None
    tally: Counter[str] = field(default_factory=Counter, init=False)

    def __post_init__(self) -> None:
        # A missing GPU is reported before any work. A pretrained network needs no CuPy for one.
        suits_networks = self.device == "cuda" and not find_spec("cupy") and has_torch_gpu()
        if self.device != "auto" and not (self.scheduler or suits_networks):
            select(self.device)

    def extract(self, samples: Samples, features: Sequence[Feature]) -> list[np.ndarray]:
        """Return one float32 array of shape (rows, values) per fitted feature.

        A bad image does not stop the others: they are finished and cached before it is reported.
        """
        for feature in features:
            if isinstance(feature.extractor, Pretrained):
                feature.extractor.check_weights()

        # Samples to windows. Rows whose windows have the same pixels are extracted once.
        distinct, position = samples.distinct_windows() if self.cache else (samples, slice(None))

        # Cache look-up.
        blocks = FeatureBlocks(distinct, features, self.cache)
        total = int(blocks.missing.any(axis=0).sum())
        self.tally.update(computed=total, reused=len(distinct) - total)

        # Compute what is missing, and write it to the cache from time to time and at the end.
        problems = []
        bar = progress.task("Extracting features", total if total >= _ROWS_FOR_A_BAR else 0)
        try:
            with bar as advance:
                for batch in self._compute(distinct, features, blocks.missing) if total else ():
                    blocks.add(batch)
                    blocks.write_if_due()
                    problems += batch.problems
                    advance(len(np.unique(np.concatenate(batch.rows))))
        finally:
            blocks.write()
        if problems:
            raise and_more(problems, "images")
        return [np.empty((0, 0), "f4") if own is None else own[position] for own in blocks.values]

    def _compute(
        self, samples: Samples, features: Sequence[Feature], needed: np.ndarray
    ) -> Iterator[Batch]:
        if self.scheduler:
            from visctx.extraction.cluster import compute_on_cluster

            return compute_on_cluster(self.scheduler, samples, features, needed, self.device)
        return compute(samples, features, needed, self.device, self.jobs)

    def fit(
        self, features: Sequence[Feature], training: Samples, labels: np.ndarray | None = None
    ) -> list[Feature]:
        """Fit copies of the extractors on training rows, or take such copies from the cache."""
        return fit_features(
            features, training, labels, cache=self.cache, device=self.device, jobs=self.jobs
        )

    def cached(
        self, samples: Samples, features: Sequence[Feature]
    ) -> tuple[list[np.ndarray | None], np.ndarray]:
        """Return the cache's values, and a boolean (features, rows) array of those it lacks."""
        blocks = FeatureBlocks(samples, features, self.cache)
        return blocks.values, blocks.missing
