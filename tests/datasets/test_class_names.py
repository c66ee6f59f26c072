"""Which names are one class, which folders are splits, and where boxes lie in turned images."""

import json

import numpy as np
import pytest
from PIL import Image

import visctx
from tests.images import save, texture
from visctx import InputError, import_dataset


def folders(root, *paths):
    for k, path in enumerate(paths):
        for copy in range(2):
            save(root / path / f"{k}-{copy}.png", texture(2 * k + copy, 32))
    return root


def test_separate_folders_stay_separate_classes(tmp_path):
    names = ["11_1", "1_11", "21", "2_1", "a b", "a_b"]
    (tmp_path / "Case").mkdir()
    names += [] if (tmp_path / "case").exists() else ["Ta", "ta"]

    for pattern in (None, "{class}/*"):
        dataset = import_dataset(
            folders(tmp_path / "in", *names), tmp_path / "set", pattern=pattern
        )
        assert dataset.classes == sorted(names)


def test_typed_names_merge_by_case_and_spacing_but_never_by_moving_digits(tmp_path, caplog):
    typed = ["Stop Sign", "stop_sign", "stop_sign", "1_11", "11_1", "111", "1 11", "1_11"]
    rows = [
        f"{save(tmp_path / f'{k}.png', texture(k)).name},{name}" for k, name in enumerate(typed)
    ]
    (tmp_path / "rows.csv").write_text("\n".join(["image,label", *rows]))

    dataset = import_dataset(tmp_path / "rows.csv", tmp_path / "set")

    assert dataset.classes == ["111", "11_1", "1_11", "stop_sign"]
    assert "'Stop Sign' as 'stop_sign'" in caplog.text


def coco(root, names, boxes, size=(128, 128)):
    content = {
        "images": [{"id": 1, "file_name": "a.png", "width": size[0], "height": size[1]}],
        "categories": [{"id": k, "name": name} for k, name in enumerate(names)],
        "annotations": [
            {"image_id": 1, "category_id": k % len(names), "bbox": box}
            for k, box in enumerate(boxes)
        ],
    }
    (root / "coco.json").write_text(json.dumps(content))
    return root / "coco.json"


def test_separate_ids_stay_separate_classes_and_match_a_model_exactly(tmp_path):
    save(tmp_path / "a.png", texture(0))
    source = coco(tmp_path, ["ta", "Ta", "crane", "crane"], [[9, 9, 50, 50]] * 4)
    dataset = import_dataset(source, tmp_path / "set", test_fraction=1)

    result = visctx.evaluate(
        lambda images, _: np.ones((len(images), 2)), dataset, classes=["ta", "x"]
    )

    assert dataset.classes == ["Ta", "crane", "crane (3)", "ta"]
    assert len(result.rows) == 1


@pytest.mark.parametrize(
    "splits",
    [
        ("train_data", "test_data"),
        ("Train_Images", "val-images"),
        ("TrainSet", "TestSet"),
        ("training dataset", "testingdata"),
        ("train", "eval"),
        ("train", "dev", "holdout"),
    ],
)
def test_split_folders_are_no_classes(tmp_path, splits):
    root = folders(tmp_path / "in", *(f"{split}/{name}" for split in splits for name in "ab"))

    dataset = import_dataset(root, tmp_path / "set")

    assert dataset.classes == ["a", "b"]
    assert set(dataset.splits.values()) == {4} and {"train", "test"} <= set(dataset.splits)


def test_an_unknown_folder_that_mirrors_the_training_folder_gets_a_message(tmp_path):
    root = folders(tmp_path / "in", "train/a", "train/b", "unseen/a", "unseen/b")

    with pytest.raises(InputError, match="could be splits or classes"):
        import_dataset(root, tmp_path / "set")


@pytest.fixture
def turned(tmp_path):
    """Import boxes on an image that is stored at 300 x 200, and stands upright at 200 x 300."""
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a.png", np.zeros((200, 300, 3), np.uint8), exif=exif)

    def run(*boxes, **options):
        dataset = import_dataset(
            coco(tmp_path, "a", boxes, (300, 200)), tmp_path / "set", **options
        )
        return dataset.samples.boxes.xyxy.tolist()

    return run


def test_boxes_show_whether_they_were_drawn_on_the_upright_image(turned, caplog):
    small, low, wide = [10, 20, 30, 40], [10, 220, 30, 60], [220, 10, 60, 30]

    assert turned(small, low) == [[10, 20, 40, 60], [10, 220, 40, 280]]
    assert turned(small, wide)[0] == [140, 10, 180, 40] and "both ways" not in caplog.text
    assert turned(small) == [[140, 10, 180, 40]] and "both ways" in caplog.text
    assert turned(small, boxes_on="upright") == [[10, 20, 40, 60]]
    with pytest.raises(InputError, match=r"EXIF rotation.*--boxes-on"):
        turned(low, wide)
