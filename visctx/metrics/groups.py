"""Groups of rows that must stay on one side of a split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def joined_groups(keys: Sequence[Sequence[str] | np.ndarray]) -> np.ndarray:
    """Number rows so that two which share any non-empty key, even indirectly, share a number."""
    count, links = len(keys[0]), []
    for column in keys:
        values = np.array(column, dtype=object)
        codes = pd.factorize(values)[0]
        first = np.unique(codes, return_index=True)[1][codes]
        links.append(np.where(values == "", np.arange(count), first))
    rows = np.tile(np.arange(count), len(keys))
    graph = sparse.coo_array((np.ones(len(rows)), (rows, np.concatenate(links))), (count, count))
    return connected_components(graph, directed=False)[1]
