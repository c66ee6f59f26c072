"""Frames of one name in different videos are different images."""

import json

import numpy as np
import pytest

from tests.formats.samples import write
from visctx import InputError, average_precision
from visctx.annotations.boxes import GROUP_COLUMNS
from visctx.bounds import context_bound, read_truth, write_boxes
from visctx.formats.joining.join import join

PLACES = {"A": "10,10,60,60", "B": "200,200,260,260"}
FRAMES = [(video, f"{k:04}.jpg") for k in range(3) for video in PLACES]


def table(path, column="video", *, frames=FRAMES, scored=False, swapped=False):
    """Write one box per frame. Without a `column`, the video is the image's folder."""
    places = dict(zip("BA", PLACES.values(), strict=True)) if swapped else PLACES
    header = (
        (f"{column}," if column else "") + "image,class,xmin,ymin,xmax,ymax" + ",score" * scored
    )
    rows = [
        f"{video}{',' if column else '/'}{name},car,{places.get(video, PLACES['A'])}"
        + ",.9" * scored
        for video, name in frames
    ]
    return write(path, "\n".join([header, *rows]))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((column, column) for column in GROUP_COLUMNS),
        ("Video ID", "video_id"),
        ("video", "sequence"),
        ("video", None),
        (None, "clip"),
        (None, None),
    ],
)
def test_each_video_has_its_own_frames(tmp_path, first, second):
    truth = table(tmp_path / "t.csv", first)
    for swapped, expected in ((False, 100), (True, 0)):
        found = table(tmp_path / "d.csv", second, scored=True, swapped=swapped)
        result = average_precision(truth, found)
        assert (result.map, result.settings["images"]) == (expected, 6)


@pytest.mark.parametrize("column", ["video", None])
def test_results_for_one_video_find_its_frames(tmp_path, column):
    found = table(tmp_path / "d.csv", column, frames=FRAMES[1::2], scored=True)
    assert average_precision(table(tmp_path / "t.csv"), found).map == 50


@pytest.mark.parametrize("column", ["video", None])
@pytest.mark.parametrize("listed", [FRAMES[::2], FRAMES[:-1]])
def test_a_frame_that_the_ground_truth_lacks_is_not_taken_for_another(tmp_path, column, listed):
    truth = table(tmp_path / "t.csv", column, frames=listed)
    with pytest.raises(InputError, match=r"does not list: .*B/0002\.jpg"):
        average_precision(truth, table(tmp_path / "d.csv", column, scored=True))


def test_a_side_that_cannot_tell_the_videos_apart_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"could mean A/0000\.jpg, B/0000\.jpg.*by video"):
        average_precision(table(tmp_path / "t.csv"), table(tmp_path / "d.csv", "x", scored=True))
    with pytest.raises(InputError, match="the same `video` column"):
        average_precision(table(tmp_path / "t.csv", "x"), table(tmp_path / "d.csv", scored=True))
    with pytest.raises(InputError, match='line 8: "video" is empty'):
        read_truth(table(tmp_path / "t.csv", frames=[*FRAMES, ("", "0000.jpg")]))


def test_coco_images_with_one_file_name_keep_their_videos(tmp_path):
    boxes = {"A": [10, 10, 50, 50], "B": [200, 200, 60, 60]}
    content = {
        "videos": [{"id": 1, "name": "A.mp4"}, {"id": 2, "name": "B.mp4"}],
        "images": [
            {"id": k, "file_name": name, "Video_ID": 1 + (video == "B"), "site": "north"}
            for k, (video, name) in enumerate(FRAMES)
        ],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [
            {"image_id": k, "category_id": 1, "bbox": boxes[video]}
            for k, (video, _) in enumerate(FRAMES)
        ],
    }
    truth = read_truth(write(tmp_path / "t.json", json.dumps(content)))
    results = [entry | {"score": 0.9} for entry in content["annotations"]]

    assert truth.image_columns["video_id"].tolist() == ["1", "2"] * 3
    assert average_precision(truth, write(tmp_path / "d.json", json.dumps(results))).map == 100
    for column in ("video", None):
        assert average_precision(truth, table(tmp_path / "d.csv", column, scored=True)).map == 100


def test_tables_of_groups_sizes_and_context_tell_the_videos_apart(tmp_path):
    files = table(tmp_path / "t.csv"), table(tmp_path / "d.csv", scored=True)
    rows = [f"{v},{name},{300 + 100 * (v == 'B')},300" for v, name in [*FRAMES, ("B", "0009.jpg")]]
    sizes = write(tmp_path / "sizes.csv", "\n".join(["video,image,width,height", *rows]))
    context = write(tmp_path / "context.csv", "\n".join(["video,image,speed,tilt", *rows]))

    truth = join(*files, sizes=sizes, groups=sizes).truth

    assert truth.image_columns["video"].tolist() == [*"AAABBBB"]
    assert truth.image_sizes[:, 0].tolist() == [300] * 3 + [400] * 4
    assert truth.image_groups.tolist() == [0] * 3 + [1] * 4
    result = context_bound(*files, sizes=sizes, context=context, permutations=0)
    assert result.settings["context"] == ["speed", "tilt"]


def test_image_columns_follow_their_images_and_are_written(tmp_path):
    frames = [("B", "1.jpg"), ("A", "2.jpg"), ("", "3.jpg")]
    truth = read_truth(table(tmp_path / "t.csv", " Camera-ID", frames=frames))
    write_boxes(
        truth.with_images([2, 1, 0]).only_images(np.array([1, 1, 0], bool)), tmp_path / "o.csv"
    )

    assert truth.image_names == ("1.jpg", "2.jpg", "3.jpg")
    assert read_truth(tmp_path / "o.csv").image_columns["camera_id"].tolist() == ["A", ""]
