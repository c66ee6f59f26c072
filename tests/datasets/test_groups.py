"""Groups are found by default: no leak, and no false alarm."""

import io
import json

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import data

import visctx
from tests.images import class_folders, save, texture
from visctx import InputError, import_dataset
from visctx.formats.grouping import copies
from visctx.formats.grouping.components import components
from visctx.formats.grouping.thumbnails import Thumbnail, same_picture


def jpeg(image, quality):
    Image.fromarray(image).save(stream := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(stream))


def moved(image, share):
    matrix = np.float32([[1, 0, share * image.shape[1]], [0, 1, -share * image.shape[0] / 2]])
    return cv2.warpAffine(image, matrix, image.shape[1::-1])


COPIES = {
    "re-encoded": lambda image: jpeg(image, 35),
    "halved": lambda image: jpeg(cv2.resize(image, None, fx=0.5, fy=0.5), 80),
    "stretched": lambda image: cv2.resize(image, (416, 416)),
    "shifted and padded": lambda image: moved(image, 0.04),
    "cropped": lambda image: image[12:, :-15],
    "brightened": lambda image: cv2.convertScaleAbs(image, alpha=1.07),
}


@pytest.mark.parametrize("change", COPIES)
def test_a_copy_is_found_among_other_images(change):
    originals = [data.astronaut(), data.coffee(), data.chelsea()]
    images = [*originals, *map(texture, range(20)), *map(COPIES[change], originals)]

    group = components(len(images), copies.copy_links([Thumbnail.of(i) for i in images]))

    assert group.tolist() == [*range(23), 0, 1, 2]


def before_a_camera(seed, side=36):
    """A coloured object of 6% of the width, somewhere in one unchanging scene."""
    rng, image = np.random.default_rng(seed), data.coffee().copy()
    y, x = rng.integers(30, 330, 2)
    image[y : y + side, x : x + side] = texture(seed, side)
    return jpeg(image, 85)


def test_different_objects_before_a_fixed_camera_stay_apart_but_their_copies_do_not():
    frames = [before_a_camera(seed) for seed in range(30)]
    images = [*frames, COPIES["halved"](frames[7])]

    group = components(31, copies.copy_links([Thumbnail.of(image) for image in images]))

    assert group.tolist() == [*range(30), 7]


def test_the_comparisons_grow_with_the_images_and_not_with_their_pairs(monkeypatch):
    thumbnails, compared = [Thumbnail.of(before_a_camera(seed)) for seed in range(160)], []
    monkeypatch.setattr(copies, "same_picture", lambda *pair: compared.append(pair))

    copies.copy_links(thumbnails)

    assert 160 <= len(compared) <= 5 * 160


def test_many_copies_of_two_versions_of_an_image_make_one_group():
    versions = data.astronaut(), moved(data.astronaut(), 0.03)
    images = [jpeg(version, quality) for version in versions for quality in range(80, 95)]
    between = [Thumbnail.of(own) for k, image in enumerate(images) for own in (image, texture(k))]

    assert len(set(components(60, copies.copy_links(between))[::2])) == 1


def test_blank_images_are_copies_only_of_their_own_colour():
    black, grey = (Thumbnail.of(np.full((50, 70, 3), level, np.uint8)) for level in (0, 90))

    assert same_picture(black, black) and not same_picture(black, grey)
    assert copies.copy_links([black]).shape == (0, 2)


def test_drawn_images_and_noisy_shapes_stay_apart(tmp_path):
    size = {"classes": 3, "items": 4, "backgrounds": 4, "views": 1}
    visctx.render_dataset(tmp_path / "toys", write_images=True, **size)

    for source in (tmp_path / "toys/images/v1-seed0", class_folders(tmp_path / "shapes")):
        table = import_dataset(source, tmp_path / "set").table
        assert table["group"].nunique() == len(table)


def clips(root, name="{label}/clip{clip}/frame{frame}.jpg", count=12, related=False):
    """Clips of three frames, with alternating labels. Unless `related`, frames are no copies."""
    rows = []
    for clip in range(count):
        for frame in range(3):
            label = "ab"[clip % 2]
            image = texture(clip, 140)[2 * frame :][:128] if related else texture(3 * clip + frame)
            file = name.format(label=label, clip=clip, frame=frame)
            save(root / file, image)
            rows.append({"image": file, "label": label, "clip_number": clip})
    return pd.DataFrame(rows)


def groups_by_clip(dataset, rows):
    """Return the number of groups, once it is certain that no clip straddles two."""
    assert dataset.table.groupby(rows["clip_number"])["group"].nunique().max() == 1
    return dataset.table["group"].nunique()


def imported(rows, root, **options):
    rows.to_csv(root / "rows.csv", index=False)
    return import_dataset(root / "rows.csv", root / "set", **options)


@pytest.mark.parametrize(
    ("name", "related"),
    [
        ("{label}/clip{clip}/frame{frame}.jpg", False),
        ("{label}/raw/clip{clip}/left/frame{frame}.jpg", False),
        ("{label}/img{clip}_jpg.rf.{frame}f00d.jpg", False),
        ("{label}/{frame}-{clip}.jpg", True),
    ],
)
def test_subfolders_siblings_and_shifted_frames_are_joined(tmp_path, cli, name, related):
    rows = clips(tmp_path / "in", name, related=related).set_index("image")

    outcome = cli("dataset", "import", tmp_path / "in", tmp_path / "set", "--json")

    dataset = visctx.Dataset.open(tmp_path / "set")
    rows = rows.loc[dataset.table["image"].str.removeprefix("../in/")].reset_index()
    assert groups_by_clip(dataset, rows) == 12
    assert "36 images make 12 groups" in outcome.err
    assert sum(outcome.json["recipe"]["groups"]["joins"].values()) == 24
    assert (
        import_dataset(tmp_path / "in", tmp_path / "set", groups="none").to_dict()["groups"] == 36
    )


@pytest.mark.parametrize(
    ("locations", "expected", "column"),
    [(10, 10, "location"), (4, 20, "seq_id"), (1, 20, "seq_id")],
)
def test_the_coarsest_column_with_enough_groups_is_used(tmp_path, locations, expected, column):
    rows = clips(tmp_path, "{clip}-{frame}.png", count=20)
    rows["Seq ID"] = "s" + rows["clip_number"].astype(str)
    rows["Location"] = "site" + (rows["clip_number"] // 2 % locations).astype(str)

    dataset = imported(rows, tmp_path)

    assert groups_by_clip(dataset, rows) == expected
    assert dataset.recipe["groups"]["named_by"][0] == column
    assert imported(rows, tmp_path, groups="seq_id").to_dict()["groups"] == 20


def test_two_cameras_are_no_groups_but_two_videos_in_a_class_are(tmp_path):
    rows = clips(tmp_path, "{clip}-{frame}.png", count=4)

    by_camera = imported(rows.assign(camera=rows["clip_number"] // 2), tmp_path)
    assert by_camera.to_dict()["groups"] == 12
    assert by_camera.recipe["groups"]["too_coarse"] == ["camera"]
    assert groups_by_clip(imported(rows.assign(video=rows["clip_number"]), tmp_path), rows) == 4


def test_a_file_of_groups_replaces_the_named_ones_but_not_the_copies(tmp_path):
    rows = clips(tmp_path)
    save(tmp_path / rows["image"][35], jpeg(visctx.read_image(tmp_path / rows["image"][0]), 60))
    rows.assign(group=np.arange(36)).to_csv(tmp_path / "groups.csv", index=False)

    group = imported(rows, tmp_path, groups=tmp_path / "groups.csv").table["group"]

    assert group.nunique() == 35 and group[0] == group[35]


def test_the_images_of_a_coco_file_name_their_groups(tmp_path):
    rows = clips(tmp_path, "{clip}-{frame}.png")
    listed = list(enumerate(rows.itertuples()))
    coco = {
        "images": [{"id": k, "file_name": r.image, "seq_id": r.clip_number} for k, r in listed],
        "categories": [{"id": 0, "name": "a"}, {"id": 1, "name": "b"}],
        "annotations": [
            {"image_id": k, "category_id": r.clip_number % 2, "bbox": [9, 9, 50, 50]}
            for k, r in listed
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))

    assert groups_by_clip(import_dataset(tmp_path / "coco.json", tmp_path / "set"), rows) == 12


def test_found_groups_never_empty_the_sources_own_test_split(tmp_path):
    rows = clips(tmp_path)
    rows["split"] = np.tile(["train", "train", "test"], 12)

    with pytest.raises(InputError, match=r"none would be left.*--groups none"):
        imported(rows, tmp_path)

    assert not (tmp_path / "set").exists()
    assert imported(rows, tmp_path, groups="none").splits == {"train": 24, "test": 12}


def test_a_studys_design_is_never_regrouped(tmp_path):
    size = {"classes": 2, "items": 4, "backgrounds": 4, "views": 1}
    drawn = visctx.render_dataset(tmp_path / "toys", write_images=True, **size)
    first, other = (drawn.path(drawn.names()[drawn.rows(s)[0]]) for s in ("train", "all-new"))
    save(other, jpeg(visctx.read_image(first), 90))

    again = import_dataset(tmp_path / "toys/manifest.csv", tmp_path / "set")

    assert again.splits == drawn.splits and again.to_dict()["groups"] == 8


@pytest.mark.parametrize(
    ("name", "images", "least", "most"),
    [("scenes8", 480, 478, 480), ("eth80/images", 160, 160, 160), ("wildlife", 1277, 1230, 1240)],
)
def test_real_sets_lose_only_their_true_copies(real_data, tmp_path, name, images, least, most):
    source = real_data(name.split("/")[0]).parent / name

    table = import_dataset(source, tmp_path / "set").table

    assert table["image"].nunique() == images and least <= table["group"].nunique() <= most
    assert table.groupby("group")["split"].nunique().max() == 1
