"""Groups as the connected components of links between images."""

from collections.abc import Hashable, Iterable

import numpy as np

NO_LINKS = np.empty((0, 2), np.int64)


def links_by_key(keys: Iterable[Hashable], images: Iterable[int] | None = None) -> np.ndarray:
    """Link the images that share a key, as an array of shape (links, 2). An empty key links none.

    Key `i` belongs to image ``images[i]``, or else to image `i`.
    """
    first: dict[Hashable, int] = {}
    pairs = enumerate(keys) if images is None else zip(images, keys, strict=True)
    links = [(first.setdefault(key, image), image) for image, key in pairs if key != ""]
    return np.array([link for link in links if link[0] != link[1]], np.int64).reshape(-1, 2)


def components(n_images: int, links: np.ndarray) -> np.ndarray:
    """Give linked images one number, even if the link is indirect. Numbers count up from 0."""
    if not len(links):
        return np.arange(n_images)
    from scipy import sparse

    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), (n_images, n_images))
    return sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
