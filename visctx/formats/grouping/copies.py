"""Finding the copies among many images, without comparing all pairs.

Each thumbnail gets two short descriptors. Only its nearest neighbours in those, found with a k-d
tree, go through the exact test `same_picture`.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import cv2
import numpy as np
from scipy.spatial import KDTree

from visctx import progress
from visctx.backend.threads import one_blas_thread, ordered_map
from visctx.errors import InputError, and_more
from visctx.formats.grouping.components import components
from visctx.formats.grouping.thumbnails import SIDE, Thumbnail, same_picture

Source = TypeVar("Source")

_IMAGES_FOR_A_BAR = 500
_FREQUENCIES = 8  # cycles per image, up to which the spectrum is kept
_WINDOW = cv2.createHanningWindow((SIDE, SIDE), cv2.CV_32F)
_RADII = (0.2, 0.22)  # of layout and spectrum. Unrelated photographs lie over 0.7 and 0.3 apart
_TREE_DIMENSIONS, _PCA_ROWS = 12, 4000
_RETRIEVED, _TESTED = 8, 2  # neighbours that the tree gives, and the nearest that are compared
_ROUNDS = 4


def make_thumbnails(
    load: Callable[[Source], np.ndarray], sources: Sequence[Source], jobs: int | None = None
) -> list[Thumbnail]:
    """Load and shrink images on all cores. All unreadable ones are reported at once."""

    def shrink(source: Source) -> Thumbnail | InputError:
        try:
            return Thumbnail.of(load(source))
        except InputError as error:
            return error

    results = []
    with progress.task("Reading images", len(sources) * (len(sources) > _IMAGES_FOR_A_BAR)) as step:
        for result in ordered_map(shrink, sources, jobs):
            results.append(result)
            step(1)
    if problems := [result for result in results if isinstance(result, InputError)]:
        raise and_more(problems, "images")
    return [result for result in results if isinstance(result, Thumbnail)]


def copy_links(thumbnails: Sequence[Thumbnail], jobs: int | None = None) -> np.ndarray:
    """Link the images that are copies of each other, as an array of shape (links, 2)."""
    spaces, count = _descriptors(thumbnails), len(thumbnails)
    # Neighbours in the given order come first, since the frames of a video follow each other.
    steps = np.linalg.norm(np.diff(spaces[1], axis=0), axis=1)
    tried = {(k, k + 1) for k in np.flatnonzero(steps < _RADII[1]).tolist()}
    links, searched = _confirmed(tried, thumbnails, jobs), np.arange(count)
    # Many copies of one image fill each other's lists of neighbours. So later rounds search
    # again among one image per group, for as long as that joins groups.
    for _ in range(_ROUNDS):
        group = components(count, links)
        near = {(a, b) for a, b in _near(spaces, searched, searched) if group[a] != group[b]}
        links = np.concatenate([links, _confirmed(near - tried, thumbnails, jobs)])
        tried |= near
        firsts = np.unique(components(count, links), return_index=True)[1]
        if len(firsts) == len(searched):
            break
        searched = firsts
    return links


def has_copy(
    thumbnails: Sequence[Thumbnail], others: Sequence[Thumbnail], jobs: int | None = None
) -> np.ndarray:
    """Mark each of the `thumbnails` that is a copy of one of the `others`."""
    both, count = [*thumbnails, *others], len(thumbnails)
    pairs = _near(_descriptors(both), np.arange(count), np.arange(count, len(both)))
    return np.isin(np.arange(count), _confirmed(pairs, both, jobs))


def _confirmed(
    pairs: set[tuple[int, int]], thumbnails: Sequence[Thumbnail], jobs: int | None
) -> np.ndarray:
    listed = sorted(pairs)
    verdicts = ordered_map(lambda pair: same_picture(*(thumbnails[k] for k in pair)), listed, jobs)
    links = []
    with progress.task("Comparing images", len(listed) * (len(listed) > _IMAGES_FOR_A_BAR)) as step:
        for pair, is_copy in zip(listed, verdicts, strict=True):
            links += [pair] if is_copy else []
            step(1)
    return np.array(links, np.int64).reshape(-1, 2)


def _near(spaces: list[np.ndarray], queries: np.ndarray, among: np.ndarray) -> set[tuple[int, int]]:
    """Pair each query with its nearest few of the images `among`, in either descriptor."""
    pairs = set()
    for space, radius in zip(spaces, _RADII, strict=True):
        # A k-d tree is fast in few dimensions only, so it gets the principal components.
        sample = space[among[:: len(among) // _PCA_ROWS + 1]].astype(float)
        with one_blas_thread():
            axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2]
            points = space @ axes[:_TREE_DIMENSIONS].T.astype(np.float32)
        tree = KDTree(points[among])
        found = tree.query(points[queries], _RETRIEVED, eps=2, distance_upper_bound=radius)[1]
        for query, places in zip(queries.tolist(), found, strict=True):
            others = among[places[places < len(among)]]
            distances = np.linalg.norm(space[others] - space[query], axis=1)
            nearest = np.argsort(distances, kind="stable")
            chosen = others[nearest[(distances[nearest] < radius) & (others[nearest] != query)]]
            pairs |= {(min(query, k), max(query, k)) for k in chosen[:_TESTED].tolist()}
    return pairs


def _descriptors(thumbnails: Sequence[Thumbnail]) -> list[np.ndarray]:
    """Return the layouts and the spectra, each of shape (images, values)."""
    return [np.array(own) for own in zip(*map(_describe, thumbnails), strict=True)]


def _describe(thumbnail: Thumbnail) -> list[np.ndarray]:
    """Return the coarse layout, which resizing keeps, and the spectrum, which a shift keeps too."""
    luma, red, blue = cv2.split(cv2.cvtColor(thumbnail.decoded(), cv2.COLOR_BGR2YCrCb))
    planes = [plane - plane.mean() for plane in (luma, red, blue)]
    layout = [cv2.resize(plane, (8, 8), interpolation=cv2.INTER_AREA) for plane in planes]
    magnitudes = np.abs(np.fft.rfft2(np.multiply(planes, _WINDOW)))[..., : _FREQUENCIES + 1]
    spectrum = np.roll(magnitudes, _FREQUENCIES, axis=1)[:, : 2 * _FREQUENCIES + 1]
    # The mean colour is appended, since it alone tells flat backgrounds apart.
    colour = [luma.mean() / 500, red.mean() / 100, blue.mean() / 100]
    vectors = _unit(np.ravel(layout)), _unit(np.sqrt(spectrum).ravel())
    return [np.append(vector, colour).astype(np.float32) for vector in vectors]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-6)
