import json
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco

from tests.datasets.test_import import write_coco
from tests.formats.drawn import PATCH, X, Y, placed
from tests.formats.samples import write
from tests.images import save, scenes
from visctx import Dataset, InputError, import_dataset
from visctx.annotations.masks import outline_mask, run_lengths

CORNER = [30, 20, 90, 20, 90, 40, 60, 40, 60, 100, 30, 100]  # a polygon like an upturned L
IN_CORNER = (X > 30) & (Y > 20) & (((X < 90) & (Y < 40)) | ((X < 60) & (Y < 100)))


def compressed(mask):
    encoded = coco.encode(np.asfortranarray(mask))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def uncompressed(mask):
    counts = [len(list(run)) for _, run in groupby(mask.T.flat)]
    return {"size": list(mask.shape), "counts": counts}


def edited_coco(root, rows, edit):
    content = json.loads(write_coco(root, rows).read_text())
    edit(content["annotations"])
    return write(root / "coco.json", json.dumps(content))


def first_mask(dataset):
    samples = Dataset.open(dataset.folder).samples
    return samples.mask(0, samples.images[0].load())


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2)), *[st.sampled_from([0, 1, 70])] * 4)
def test_run_lengths_of_a_patch_are_those_of_pycocotools(patch, left, top, right, bottom):
    whole = np.pad(patch, [(top, bottom), (left, right)])

    assert run_lengths(patch, corner=(left, top), size=whole.shape[::-1]) == compressed(whole)


def test_run_lengths_of_a_turned_image_are_not_decoded_as_stripes():
    with pytest.raises(InputError, match="does not fit its image"):
        outline_mask(compressed(IN_CORNER), height=300, width=200)


@pytest.mark.parametrize("outline", [[CORNER], compressed(IN_CORNER), uncompressed(IN_CORNER)])
@pytest.mark.parametrize("is_turned", [False, True])
def test_coco_outlines_survive_the_import_and_an_exif_rotation(tmp_path, outline, is_turned):
    exif = Image.Exif()
    exif[0x0112] = 6 if is_turned else 1
    save(tmp_path / "a.jpg", np.zeros((200, 300, 3), np.uint8), exif=exif)
    rows = [("a.jpg", "bar", (30, 20, 90, 100))]
    source = edited_coco(tmp_path, rows, lambda entries: entries[0].update(segmentation=outline))

    dataset = import_dataset(source, tmp_path / "set", boxes_on="stored")

    np.testing.assert_array_equal(first_mask(dataset), np.rot90(IN_CORNER, -int(is_turned)))


def test_yolo_polygons_survive_the_import(tmp_path):
    scenes(tmp_path / "yolo/images", 1)
    shares = (np.reshape(CORNER, (-1, 2)) / [300, 200]).ravel()
    write(tmp_path / "yolo/labels/s0.txt", "0 " + " ".join(f"{share:.6f}" for share in shares))

    dataset = import_dataset(tmp_path / "yolo", tmp_path / "set")

    np.testing.assert_array_equal(first_mask(dataset), IN_CORNER)


@pytest.mark.parametrize("source", ["photos", "objects.csv"])
def test_mask_images_survive_the_import(tmp_path, source):
    scenes(tmp_path / "photos/cat", 1)
    save(tmp_path / "masks/cat/s0.png", IN_CORNER.astype(np.uint8))
    write(tmp_path / "objects.csv", "image,label,mask\nphotos/cat/s0.png,cat,masks\\cat\\s0.png")
    masks = tmp_path / "masks" if source == "photos" else None

    dataset = import_dataset(tmp_path / source, tmp_path / "set", masks=masks)

    np.testing.assert_array_equal(first_mask(dataset), IN_CORNER)


@pytest.fixture
def crowded(tmp_path):
    """A dataset with a crowd on an image with objects, and one on an image that is missing."""
    rows = scenes(tmp_path / "images", 3)
    crowds = [("s2.png", "ring", (40, 70, 45, 73)), ("absent.png", "bar", (0, 0, 9, 9))]

    def mark(entries):
        for entry in entries[:2]:
            entry.update(iscrowd=1, segmentation=uncompressed(placed(PATCH, 40, 70)))

    return import_dataset(edited_coco(tmp_path, crowds + rows, mark), tmp_path / "set")


def test_crowds_are_kept_on_the_datasets_images_and_classes_but_are_not_rows(crowded):
    crowds, objects = crowded.crowds, crowded.samples.boxes

    assert len(crowded) == 9 and objects.masks is None
    assert (crowds.image_names, crowds.class_names) == (objects.image_names, objects.class_names)
    assert Path(crowds.image_names[crowds.image[0]]).name == "s2.png"
    assert (crowds.labels.tolist(), crowds.crowd.tolist()) == (["ring"], [True])
    assert crowds.xyxy.tolist() == [[40, 70, 45, 73]] and crowds.area.tolist() == [15]
    np.testing.assert_array_equal(outline_mask(crowds.masks[0], 200, 300), placed(PATCH, 40, 70))


def test_crowds_do_not_outlive_a_new_import_into_the_same_folder(tmp_path, crowded):
    source = write_coco(tmp_path, scenes(tmp_path / "images", 3))

    assert len(import_dataset(source, crowded.folder).crowds) == 0


@pytest.mark.parametrize("text", [None, "[", "[1]", '[{"image": "../images/s2.png"}]'])
def test_damaged_crowds_get_a_message(crowded, text):
    file = crowded.folder / "crowds.json"
    file.unlink() if text is None else file.write_text(text)

    with pytest.raises(InputError, match=r"crowds\.json is missing or damaged"):
        _ = crowded.crowds


@pytest.mark.parametrize("name", ["dataset", "rendered", "composed"])
def test_datasets_of_the_first_release_have_no_crowds(name):
    dataset = Dataset.open(Path(__file__).parents[1] / "models/version1" / name)

    assert len(dataset.crowds) == 0
    assert sorted(dataset.crowds.class_names) == dataset.classes
