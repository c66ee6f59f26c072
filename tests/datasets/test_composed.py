import json
from dataclasses import asdict, replace
from functools import partial

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from visctx.datasets.composed import Annotation, ComposeRecipe, Compositor, Photograph, compose
from visctx.datasets.composed.backgrounds import Survey
from visctx.datasets.design import SPLITS
from visctx.datasets.masks import outline_mask, read_mask
from visctx.datasets.stage import composite
from visctx.errors import InputError
from visctx.formats.images import read_image

SMALL = ComposeRecipe(items=4, backgrounds=4, views=2)
SHAPES = {"bar": (15, 6), "disc": (13, 13), "post": (7, 14)}


def photograph(label, group, size=(200, 300), spots=((40, 40), (250, 60)), unlisted=()):
    """Red objects with blue shadows, on ground that is green and nothing else."""
    rng = np.random.default_rng(list(group.encode()))
    image = np.zeros((*size, 3), np.uint8)
    image[..., 1] = rng.integers(90, 130, size)
    objects = []
    for x, y in (*spots, *unlisted):
        a, b = SHAPES[label]
        cv2.ellipse(image, (x + 4, y + 4), (a, b), 0, 0, 360, (0, 0, 90), -1)
        mask = cv2.ellipse(np.zeros(size, np.uint8), (x, y), (a, b), 0, 0, 360, 1, -1) > 0
        image[mask] = (250, 0, 0)
        # The outermost pixels are mixed with the ground, as in a real photograph.
        image[mask & ~ndimage.binary_erosion(mask), 1] = 60
        objects.append(Annotation(label, (x - a, y - b, x + a + 1, y + b + 1), mask.copy))
    return Photograph(image.copy, group, objects[: len(spots)], f"images/{group}.png")


def album(labels=("bar", "disc"), groups=6, **options):
    return [photograph(c, f"{c}{k}", **options) for c in labels for k in range(groups)]


def origins(folder):
    return json.loads((folder / "parts.json").read_text())


def assert_groups_keep_to_one_side(table):
    learned_item = table["split"].isin(["train", "learned-item"])
    learned_ground = table["split"].isin(["train", "learned-background"])
    learned = {*table["group"][learned_item], *table["background_group"][learned_ground]}
    new = {*table["group"][~learned_item], *table["background_group"][~learned_ground]}
    assert learned
    assert new
    assert not learned & new


@pytest.fixture(scope="module")
def composed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("composed")
    return compose(album(), folder, SMALL), Compositor(folder)


def test_the_four_splits_are_equal_and_half_on_real_ground(composed):
    table, _ = composed

    sizes = table.groupby(["label", "split", "background_kind"]).size()

    assert sizes.tolist() == [4] * 16
    assert set(table["split"]) == set(SPLITS)
    assert table.groupby("label")["group"].nunique().tolist() == [4, 4]


@pytest.mark.parametrize("seed", range(3))
def test_a_group_shared_by_classes_keeps_to_one_side(tmp_path, seed):
    shared = [photograph(c, f"place{k}") for c in SHAPES for k in range(8)]

    table = compose(shared, tmp_path, replace(SMALL, seed=seed, items=8))

    assert_groups_keep_to_one_side(table)
    real = table[table["background_kind"] == "context"]
    assert real["background_group"].nunique() == real["background"].nunique() == 6


def test_ground_holds_no_object_and_no_shadow(composed):
    table, stage = composed
    for name in set(table["background"][table["background_kind"] == "context"]):
        ground = stage.ground(name, 1)

        assert ground.shape == (720, 960, 3)
        assert not ground[..., [0, 2]].any()
        assert ground[..., 1].min() > 60


def test_ground_avoids_objects_without_masks_and_of_other_classes():
    picture = photograph("bar", "g", size=(150, 400), spots=[(30, 70)])
    other = Annotation("left out", (90, 60, 200, 80))

    ground = Survey(replace(picture, objects=[*picture.objects, other])).ground("bar", 140)

    assert ground.box[0] > 200 + 0.2 * 110


def test_ground_with_an_unannotated_look_alike_is_passed_over():
    options = {"size": (150, 220), "spots": [(30, 70)]}

    assert Survey(photograph("bar", "g", **options)).ground("bar", 140)
    assert not Survey(photograph("bar", "g", **options, unlisted=[(140, 70)])).ground("bar", 140)


def test_cut_outs_are_centred_200_long_blended_and_free_of_old_ground(composed):
    table, stage = composed
    for item in set(table["item"]):
        sprite = stage.sprite(item, 0)
        x, y, width, height = cv2.boundingRect((sprite.alpha > 0.5).astype(np.uint8))

        assert max(width, height) == pytest.approx(200, abs=14)
        assert (x + width / 2, y + height / 2) == pytest.approx((128, 128), abs=2)
        assert ((sprite.alpha > 0.1) & (sprite.alpha < 0.9)).sum() > 400
        assert not sprite.colour[..., 1:].any()
        assert sprite.colour[..., 0] == pytest.approx(250 * sprite.alpha, abs=0.01)


def test_a_view_turns_object_and_ground_together(composed):
    _, stage = composed
    first, turned = (
        composite(stage.ground("bar-ground-1", v), stage.sprite("bar-01", v))[:, 120:840]
        for v in (0, 1)
    )

    assert cv2.absdiff(np.rot90(first).copy(), turned).max() <= 1


def test_the_seed_decides_the_choice_and_a_rerun_leaves_no_stale_parts(tmp_path, composed):
    table, stage = composed

    other = compose(album(), tmp_path, replace(SMALL, seed=1))
    again = compose(album(), tmp_path, ComposeRecipe(**json.loads(json.dumps(asdict(SMALL)))))

    assert not other.equals(table)
    assert again.equals(table)
    names = [{p.name for p in (folder / "parts").iterdir()} for folder in (tmp_path, stage.folder)]
    assert names[0] == names[1]


def test_without_clear_ground_there_are_flat_colours_only(tmp_path, caplog):
    table = compose(album(size=(60, 60), spots=[(30, 30)]), tmp_path, SMALL)

    assert set(table["background_kind"]) == {"uniform"}
    assert set(table["split"]) == set(SPLITS)
    assert "flat colours only" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": 1}, "masked objects in two or more groups"),
        ({"spots": [(3, 100)]}, "masked objects in two or more groups"),
        ({"size": (60, 60), "spots": [(30, 30)]}, "ground clear of objects"),
    ],
)
def test_a_class_that_falls_short_is_left_out_with_a_notice(tmp_path, caplog, options, cause):
    table = compose(album() + album(["post"], **options), tmp_path, SMALL)

    assert set(table["label"]) == {"bar", "disc"}
    assert f"Leaving out post: a class needs {cause}" in caplog.text


def test_leaving_out_a_class_keeps_the_other_items(tmp_path):
    columns = ["label", "item", "group"]
    every = compose(album(SHAPES), tmp_path, SMALL)[columns]

    rest = compose(album(SHAPES), tmp_path, replace(SMALL, leave_out=["disc"]))[columns]

    assert rest.values.tolist() == every[every["label"] != "disc"].values.tolist()


def test_a_barred_photograph_gives_no_ground(tmp_path, composed):
    barred = origins(composed[1].folder)["background"]["bar-ground-1"]["photograph"]

    compose(album(), tmp_path, replace(SMALL, no_ground_from=barred.removeprefix("images/")))

    sources = [part["photograph"] for part in origins(tmp_path)["background"].values()]
    assert len(sources) == 4
    assert barred not in sources


def test_class_names_do_not_become_file_names(tmp_path):
    def renamed(p):
        return replace(p, objects=[replace(o, label=f"../{o.label}:?") for o in p.objects])

    compose(map(renamed, album()), tmp_path / "out", SMALL)

    assert Compositor(tmp_path / "out").sprite("../bar:?-01", 0).alpha.max() == 1
    assert not [p for p in tmp_path.rglob("*") if "bar" in p.name]


def test_bad_input_gets_a_message(tmp_path):
    def with_masks(mask):
        return [replace(p, objects=[replace(o, mask=mask) for o in p.objects]) for p in album()]

    for photographs, recipe, message in [
        ([], SMALL, "No object has a mask"),
        (with_masks(None), SMALL, "No object has a mask"),
        (with_masks(lambda: np.ones((5, 5), bool)), SMALL, r"images/bar.\.png has shape \(5, 5\)"),
        (album(groups=1), SMALL, "needs two classes.*too few: bar, disc"),
        (album(), replace(SMALL, leave_out=["cow"]), "no class cow"),
        (album(), replace(SMALL, no_ground_from=["0.png"]), "no photograph '0.png'"),
    ]:
        with pytest.raises(InputError, match=message):
            compose(photographs, tmp_path / "out", recipe)
    assert not (tmp_path / "out").exists()


def test_missing_damaged_or_newer_parts_get_a_message(tmp_path):
    with pytest.raises(InputError, match="missing or damaged"):
        Compositor(tmp_path)
    compose(album(), tmp_path, SMALL)
    index = origins(tmp_path)
    with pytest.raises(InputError, match="no item 'cow-01'"):
        Compositor(tmp_path).sprite("cow-01", 0)
    (tmp_path / "parts" / index["item"]["bar-01"]["file"]).unlink()
    with pytest.raises(InputError, match=index["item"]["bar-01"]["file"]):
        Compositor(tmp_path).sprite("bar-01", 0)
    for text, message in (("[1]", "damaged"), (json.dumps(index | {"format_version": 99}), "Upgr")):
        (tmp_path / "parts.json").write_text(text)
        with pytest.raises(InputError, match=message):
            Compositor(tmp_path)


def test_vhr10_gives_every_class_clear_ground(real_data, tmp_path):
    root = real_data("vhr10")
    coco = json.loads((root / "annotations.json").read_text())
    labels = {c["id"]: c["name"] for c in coco["categories"]}
    groups = pd.read_csv(root / "groups.csv", dtype=str).set_index("file_name")["group"]
    photographs = {}
    for image in coco["images"]:
        name, objects = image["file_name"], []
        for a in (a for a in coco["annotations"] if a["image_id"] == image["id"]):
            x, y, width, height = a["bbox"]
            mask = partial(outline_mask, a["segmentation"], image["height"], image["width"])
            objects.append(
                Annotation(labels[a["category_id"]], (x, y, x + width, y + height), mask)
            )
        load = partial(read_image, root / "images" / name)
        photographs[name] = Photograph(load, groups[name], objects, name)

    table = compose(photographs.values(), tmp_path, ComposeRecipe())

    assert table.groupby(["label", "split", "background_kind"]).size().tolist() == [72] * 80
    assert_groups_keep_to_one_side(table)
    for name, part in origins(tmp_path)["background"].items():
        objects, square = photographs[part["photograph"]].objects, np.array(part["box"])
        boxes = np.array([o.box for o in objects])
        assert not ((boxes[:, :2] < square[2:]) & (boxes[:, 2:] > square[:2])).all(axis=1).any()
        assert name.split("-")[0] in {o.label for o in objects}


def test_eth80_is_split_by_toy_on_flat_colours(real_data, tmp_path, caplog):
    root = real_data("eth80")
    photographs = []
    for path in sorted(root.glob("images/*/*.png")):
        mask = partial(read_mask, root / "masks" / path.parent.name / f"{path.stem}-map.png")
        toy = Annotation(path.parent.name, [np.nan] * 4, mask)
        photographs.append(Photograph(partial(read_image, path), path.stem.split("-")[0], [toy]))

    table = compose(photographs, tmp_path, ComposeRecipe(items=10))

    assert table.groupby("label")["group"].nunique().tolist() == [10] * 8
    assert_groups_keep_to_one_side(table)
    assert "flat colours only" in caplog.text
