"""Repeated frames and copied images must not pass as context."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import visctx
from tests.images import save, texture
from visctx.formats.grouping.adjacent import adjacent_frame_links
from visctx.formats.joining.join import join

CORNERS = ["xmin", "ymin", "xmax", "ymax"]
SCENES, FRAMES = 12, 12


def write_video(folder, *, name, step=0.3, keep_column=False):
    """Write scenes without any context, each repeated as frames whose boxes move by `step`."""
    rng, paths = np.random.default_rng(0), [folder / "truth.csv", folder / "detections.csv"]
    tables = visctx.simulate(images=SCENES, planted=0, objects=5, strays=5)
    moves = rng.normal(0, step, FRAMES)
    for boxes, path in zip(tables, paths, strict=True):
        frames = []
        for frame in range(FRAMES):
            table = boxes.to_pandas()
            scene = table["image"].str[:6].astype(int)
            table["image"] = [name(own, frame) for own in scene]
            table[CORNERS] += moves[frame]
            frames.append(table.assign(video=scene) if keep_column else table)
        pd.concat(frames).to_csv(path, index=False)
    return paths


def running_number(scene, frame):
    return f"img{scene * FRAMES + frame}.jpg"  # not padded, so only the natural order fits


LAYOUTS = {
    "boxes alone": {"name": running_number},
    "a column": {"name": running_number, "step": 60, "keep_column": True},
    "one name in each video": {"name": lambda _, frame: f"{frame}.jpg", "keep_column": True},
    "a folder per video": {
        "name": lambda scene, frame: f"v{scene}/{scene}_{frame}.jpg",
        "step": 60,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_frames_of_a_video_are_one_group(layout, tmp_path):
    result = visctx.context_bound(*write_video(tmp_path, **LAYOUTS[layout]), permutations=39)

    assert result.settings["groups"] == SCENES
    assert any(f"make {SCENES} groups" in note for note in result.notes)
    assert not any(row.best.is_significant for row in result.ranked)


def test_rescoring_gains_nothing_from_repeated_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("visctx.bounds.rescoring.network._MOST_STEPS", 120)
    files = write_video(tmp_path, name=running_number)

    honest, leaked = (visctx.validate_rescorer(*files, groups=g).mean for g in (None, "none"))

    assert honest.gain < 1 and leaked.gain > 5


def test_given_groups_replace_those_that_are_found(tmp_path):
    files = write_video(tmp_path, name=running_number, keep_column=True)
    pairs = {f"img{k}.jpg": k // 2 for k in range(SCENES * FRAMES)}

    assert join(*files, groups=pairs).settings["groups"] == SCENES * FRAMES // 2
    assert join(*files, groups="Video").settings["groups"] == SCENES
    assert join(*files, groups="none").settings["groups"] is None
    with pytest.raises(visctx.InputError, match="vidoe"):
        join(*files, groups="vidoe")


def test_any_column_can_name_the_groups(tmp_path):
    truth, detections = write_video(tmp_path, name=running_number, step=60, keep_column=True)
    for path in (truth, detections):
        pd.read_csv(path).rename(columns={"video": "Dive No"}).to_csv(path, index=False)

    assert join(truth, detections, groups="dive no").settings["groups"] == SCENES


def test_frames_without_objects_are_joined_by_their_false_positives(tmp_path):
    truth, detections = write_video(tmp_path, name=running_number)
    table = pd.read_csv(truth)
    number = table["image"].str.extract(r"(\d+)")[0].astype(int)
    # The first three scenes are empty, and so is a frame in the middle of every other.
    table.loc[(number < 3 * FRAMES) | (number % FRAMES == 5), table.columns[1:-2]] = np.nan
    table.drop_duplicates().to_csv(truth, index=False)

    assert join(truth, detections).settings["groups"] == SCENES


def test_one_long_video_is_scored_but_shows_nothing_about_context(tmp_path):
    truth, detections = tmp_path / "truth.csv", tmp_path / "detections.csv"
    for boxes, path in zip(visctx.simulate(images=1), (truth, detections), strict=True):
        frames = [boxes.to_pandas().assign(image=f"{frame}.jpg") for frame in range(20)]
        pd.concat(frames).to_csv(path, index=False)

    result = visctx.context_bound(truth, detections, permutations=19)

    assert result.map > 0 and any("--groups none" in note for note in result.notes)
    with pytest.raises(visctx.InputError, match="--groups none"):
        visctx.validate_rescorer(truth, detections)


@pytest.mark.parametrize(("groups", "expected"), [(None, 6), ("none", 7)])
def test_copies_are_found_where_the_images_are_given(groups, expected, tmp_path):
    truth, detections = visctx.simulate(images=8, planted=0)
    files = [tmp_path / name for name in truth.image_names]
    for seed, file in enumerate(files):
        save(file, np.asarray(Image.fromarray(texture(seed, 64)).resize((640, 480))))
    files[3].write_bytes(files[0].read_bytes())
    Image.open(files[1]).save(files[5], quality=40)
    for file in files[6:]:  # blank images only stand for their size
        Image.new("RGB", (640, 480)).save(file)

    assert join(truth, detections, images=tmp_path, groups=groups).settings["groups"] == expected


@pytest.mark.parametrize(
    "file", ["voc2007-test/Annotations", "coco-val2017/instances.json", "kitti-val/label_2"]
)
def test_benchmarks_of_unrelated_photographs_get_no_groups(file, real_data):
    name, _, inside = file.partition("/")
    truth = visctx.read_truth(real_data(name) / inside)

    assert not len(adjacent_frame_links(truth, replace(truth, score=np.ones(len(truth)))))
