"""Damaged input gives finite figures or a message, never another exception.

VISCTX_FUZZ sets the number of examples for each kind of file.
"""

import json
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats import layouts, samples
from tests.formats.samples import DETECTIONS, TRUTH, write
from visctx.bounds import context_bound
from visctx.errors import InputError

EXAMPLES = int(os.environ.get("VISCTX_FUZZ", 25))
PIECES = [
    *'",;:[]{}<>/&#-.\n\r\t \0',
    *["", "0", "1", "-1", "0.5", "1e308", "1e-320", "NaN", "null", "true", "[]", "{}", '""'],
    *["9" * 5000, "²", "٣", "\\ud800", "difficult", "&a [*a]", "[[1]]", "<!--", "café"],
]
EDITS = st.lists(st.tuples(st.integers(0, 999), st.sampled_from(PIECES)), min_size=1, max_size=3)
TABLES = {
    "groups": "image,group\na,1\nb,2\nc,2\n",
    "sizes": "image,width,height\na,200,100\nb,100,100\nc,100,50\n",
    "context": "image,light\na,0.5\nb,2\n",
    "context per box": "image,class,xmin,ymin,xmax,ymax,v\n"
    + "".join(
        f"{r[0]},{samples.CLASSES[r[1]]},{r[2]},{r[3]},{r[4]},{r[5]},1\n" for r in DETECTIONS
    ),
}
CASES = [
    *(("truth", writer) for writer in samples.TRUTH_WRITERS),
    *(("detections", writer) for writer in samples.DETECTION_WRITERS),
    *((name, None) for name in (*TABLES, "names")),
]


def damage(file, edits):
    tokens = re.findall(r'"[^"]*"|[\w.]+|.', file.read_text("utf-8"), re.DOTALL)
    for place, piece in edits:
        tokens[place % len(tokens)] = piece
    write(file, "".join(tokens))


@pytest.mark.parametrize(("side", "writer"), CASES)
@settings(max_examples=EXAMPLES)
@given(edits=EDITS)
def test_damaged_files_never_crash(tmp_path_factory, side, writer, edits):
    folder = tmp_path_factory.mktemp("fuzz") / "data"
    truth = (writer if side == "truth" else samples.yolo)(folder / "truth", TRUTH)
    found = (writer if side == "detections" else samples.coco)(folder / "found", DETECTIONS)
    options = {"sizes": samples.SIZES}
    if side in TABLES:
        file = options[side.split()[0]] = write(folder / "table.csv", TABLES[side])
    elif side == "names":
        (truth / "classes.txt").unlink()
        file = write(truth / "data.yaml", "nc: 2\nnames:\n  0: café\n  1: traffic light\n")
    else:
        path = truth if side == "truth" else found
        file = min(path.iterdir()) if path.is_dir() else path
    damage(file, edits)

    try:
        result = context_bound(truth, found, permutations=1, jobs=1, **options)
    except InputError as error:
        assert str(folder) in str(error) or "image name" in str(error)
    else:
        assert 0 <= json.loads(json.dumps(result.to_dict(), allow_nan=False))["map"] <= 100


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        (layouts.voc, "ImageSets/Main/test.txt"),
        (layouts.kitti, "ImageSets/val.txt"),
        (layouts.ultralytics, "data.yaml"),
        (layouts.roboflow, "data.yaml"),
        (layouts.autosplit, "two.txt"),
    ],
)
@settings(max_examples=EXAMPLES)
@given(edits=EDITS)
def test_damaged_splits_never_crash(tmp_path_factory, layout, name, edits):
    folder = tmp_path_factory.mktemp("fuzz") / "data"
    truth = layout(folder)
    damage(folder / name, edits)

    try:
        assert 0 <= layouts.mean_ap(truth, layouts.hits(layouts.VAL)) <= 100
    except InputError as error:
        assert str(folder) in str(error) or "arrays" in str(error) or "row 0" in str(error)
