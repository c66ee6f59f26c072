"""KITTI labels and results: one text file per image, with 15 or 16 columns."""

from typing import Any

import numpy as np

from visctx.formats.lines import Lines

#: How many numbers follow the class in a label, and in a result, which ends with its score.
NUMBERS_PER_LINE = (14, 15)


def box_fields(lines: Lines) -> dict[str, Any]:
    """Return the fields of `Boxes` that KITTI's columns hold. The 3-D box is not read."""
    values = lines.stacked(NUMBERS_PER_LINE, "KITTI labels have 15 columns, and KITTI results 16.")
    return {
        "xyxy": values[:, 3:7],  # after truncation, occlusion and the viewing angle
        "score": values[:, -1] if values.shape[1] == NUMBERS_PER_LINE[1] else None,
        "score_column": -1,
        "crowd": np.array([name.lower() == "dontcare" for name in lines.name]),
        "format": "kitti",
    }
