import json
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
from scipy import ndimage

import visctx
from tests.images import save
from visctx.annotations.splits import STUDY_SPLITS
from visctx.datasets.composed import ComposeRecipe, Compositor, compose
from visctx.datasets.composed.backgrounds import FreeSpace
from visctx.datasets.samples import ArrayImage, Samples
from visctx.datasets.stage import composite
from visctx.errors import InputError

SMALL = ComposeRecipe(items=4, backgrounds=4, views=2)
SHAPES = {"bar": (15, 6), "disc": (13, 13), "post": (7, 14)}


def run_lengths(mask):
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False, append=not mask[-1, -1]))
    return {"counts": np.diff(changes, prepend=0).tolist()}


def scene(label, group, size=(200, 300), spots=((40, 40), (250, 60)), unlisted=()):
    """Red objects with blue shadows, on a background that is green and nothing else."""
    rng = np.random.default_rng(list(group.encode()))
    pixels = np.zeros((*size, 3), np.uint8)
    pixels[..., 1] = rng.integers(90, 130, size)
    image, objects = ArrayImage(pixels, f"{label}/{group}.png"), []
    for x, y in (*spots, *unlisted):
        a, b = SHAPES[label]
        cv2.ellipse(pixels, (x + 4, y + 4), (a, b), 0, 0, 360, (0, 0, 90), -1)
        mask = cv2.ellipse(np.zeros(size, np.uint8), (x, y), (a, b), 0, 0, 360, 1, -1) > 0
        pixels[mask] = (250, 0, 0)
        # The outermost pixels are mixed with the background, as in a real photograph.
        pixels[mask & ~ndimage.binary_erosion(mask), 1] = 60
        box, outline = (x - a, y - b, x + a + 1, y + b + 1), run_lengths(mask)
        objects.append(dict(image=image, box=box, label=label, group=group, mask=outline))  # noqa: C408
    return objects[: len(spots)]


def scenes(labels=("bar", "disc"), groups=6, **options):
    return [row for c in labels for k in range(groups) for row in scene(c, f"{c}{k}", **options)]


def samples_of(objects):
    images, boxes, labels, groups, masks = zip(*(row.values() for row in objects), strict=True)
    return Samples.of(
        images, np.array(boxes), framing="box", labels=labels, groups=np.array(groups), masks=masks
    )


def album(*labels, **options):
    return samples_of(scenes(*labels, **options))


def origins(folder):
    return json.loads((folder / "parts.json").read_text())


def assert_groups_keep_to_one_side(table):
    learned_item = table["split"].isin(["train", "learned-item"])
    learned_background = table["split"].isin(["train", "learned-background"])
    learned = {*table["group"][learned_item], *table["background_group"][learned_background]}
    new = {*table["group"][~learned_item], *table["background_group"][~learned_background]}
    assert learned
    assert new
    assert not learned & new


@pytest.fixture(scope="module")
def composed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("composed")
    return compose(album(), folder, SMALL), Compositor(folder)


def test_the_four_splits_are_equal_and_half_on_real_background(composed):
    table, _ = composed

    sizes = table.groupby(["label", "split", "background_kind"]).size()

    assert sizes.tolist() == [4] * 16
    assert set(table["split"]) == set(STUDY_SPLITS)
    assert table.groupby("label")["group"].nunique().tolist() == [4, 4]


@pytest.mark.parametrize("seed", range(3))
def test_a_group_shared_by_classes_keeps_to_one_side(tmp_path, seed):
    shared = samples_of([row for c in SHAPES for k in range(8) for row in scene(c, f"place{k}")])

    table = compose(shared, tmp_path, replace(SMALL, seed=seed, items=8))

    assert_groups_keep_to_one_side(table)
    real = table[table["background_kind"] == "context"]
    assert real["background_group"].nunique() == real["background"].nunique() == 6


def test_background_holds_no_object_and_no_shadow(composed):
    table, stage = composed
    for name in set(table["background"][table["background_kind"] == "context"]):
        background = stage.ground(name, 1)

        assert background.shape == (720, 960, 3)
        assert not background[..., [0, 2]].any()
        assert background[..., 1].min() > 60


def test_background_avoids_objects_without_masks_and_of_other_classes():
    (bar,) = scene("bar", "g", size=(150, 400), spots=[(30, 70)])
    other = bar | {"label": "left out", "box": (90, 60, 200, 80), "mask": None}

    background = FreeSpace(samples_of([bar, other]), 0).best_background("bar", 140)

    assert background.box[0] > 200 + 0.2 * 110


def test_background_with_an_unannotated_look_alike_is_passed_over():
    def background(unlisted):
        objects = scene("bar", "g", size=(150, 220), spots=[(30, 70)], unlisted=unlisted)
        return FreeSpace(samples_of(objects), 0).best_background("bar", 140)

    assert background([]) and not background([(140, 70)])


def test_cut_outs_are_centred_200_long_blended_and_free_of_old_background(composed):
    table, stage = composed
    for item in set(table["item"]):
        sprite = stage.sprite(item, 0)
        x, y, width, height = cv2.boundingRect((sprite.alpha > 0.5).astype(np.uint8))

        assert max(width, height) == pytest.approx(200, abs=14)
        assert (x + width / 2, y + height / 2) == pytest.approx((128, 128), abs=2)
        assert ((sprite.alpha > 0.1) & (sprite.alpha < 0.9)).sum() > 400
        assert not sprite.colour[..., 1:].any()
        assert sprite.colour[..., 0] == pytest.approx(250 * sprite.alpha, abs=0.01)


def test_a_view_turns_object_and_background_together(composed):
    _, stage = composed
    first, turned, mirrored = (
        composite(stage.ground("bar-ground-1", v), stage.sprite("bar-01", v))[:, 120:840]
        for v in (0, 1, 5)
    )

    assert cv2.absdiff(np.rot90(first).copy(), turned).max() <= 1
    assert cv2.absdiff(np.rot90(first[:, ::-1]).copy(), mirrored).max() <= 1


def test_the_seed_decides_the_choice_and_a_rerun_leaves_no_stale_parts(tmp_path, composed):
    table, stage = composed

    other = compose(album(), tmp_path, replace(SMALL, seed=1))
    again = compose(album(), tmp_path, ComposeRecipe(**json.loads(json.dumps(asdict(SMALL)))))

    assert not other.equals(table)
    assert again.equals(table)
    names = [{p.name for p in (folder / "parts").iterdir()} for folder in (tmp_path, stage.folder)]
    assert names[0] == names[1]


def test_without_clear_background_there_are_flat_colours_only(tmp_path, caplog):
    table = compose(album(size=(60, 60), spots=[(30, 30)]), tmp_path, SMALL)

    assert set(table["background_kind"]) == {"uniform"}
    assert set(table["split"]) == set(STUDY_SPLITS)
    assert "flat colours only" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": 1}, "masked objects in two or more groups"),
        ({"spots": [(3, 100)]}, "masked objects in two or more groups"),
        ({"size": (60, 60), "spots": [(30, 30)]}, "a background clear of objects"),
    ],
)
def test_a_class_that_falls_short_is_left_out_with_a_notice(tmp_path, caplog, options, cause):
    table = compose(samples_of(scenes() + scenes(["post"], **options)), tmp_path, SMALL)

    assert set(table["label"]) == {"bar", "disc"}
    assert f"Leaving out post: a class needs {cause}" in caplog.text


def test_leaving_out_a_class_keeps_the_other_items(tmp_path):
    columns = ["label", "item", "group"]
    every = compose(album(SHAPES), tmp_path, SMALL)[columns]

    rest = compose(album(SHAPES), tmp_path, replace(SMALL, leave_out=["disc"]))[columns]

    assert rest.values.tolist() == every[every["label"] != "disc"].values.tolist()


def test_a_barred_image_gives_no_background(tmp_path, composed):
    barred = origins(composed[1].folder)["background"]["bar-ground-1"]["photograph"]

    compose(album(), tmp_path, replace(SMALL, no_ground_from=barred.removeprefix("bar/")))

    sources = [part["photograph"] for part in origins(tmp_path)["background"].values()]
    assert len(sources) == 4
    assert barred not in sources


def test_class_names_do_not_become_file_names(tmp_path):
    renamed = [row | {"label": f"../{row['label']}:?"} for row in scenes()]

    compose(samples_of(renamed), tmp_path / "out", SMALL)

    assert Compositor(tmp_path / "out").sprite("../bar:?-01", 0).alpha.max() == 1
    assert not [p for p in tmp_path.rglob("*") if "bar" in p.name]


def test_bad_input_gets_a_message(tmp_path):
    def with_masks(mask):
        return samples_of([row | {"mask": mask} for row in scenes()])

    small = save(tmp_path / "mask.png", np.full((5, 5), 255, np.uint8))
    for samples, recipe, message in [
        (with_masks(None), SMALL, "needs two classes, each with masked objects"),
        (with_masks({"counts": [3, 4]}), SMALL, r"A mask in bar/bar.\.png cannot be used"),
        (with_masks(small), SMALL, r"bar/bar.\.png .* has shape \(5, 5\)"),
        (album(groups=1), SMALL, "needs two classes.*too few: bar, disc"),
        (album(), replace(SMALL, leave_out=["cow"]), "no class cow"),
        (album(), replace(SMALL, no_ground_from=["0.png"]), "no image '0.png'"),
    ]:
        with pytest.raises(InputError, match=message):
            compose(samples, tmp_path / "out", recipe)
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


def test_vhr10_gives_every_class_clear_backgrounds(real_data, tmp_path):
    root = real_data("vhr10")
    source = visctx.import_dataset(
        root / "annotations.json", tmp_path / "set", groups=root / "groups.csv"
    )

    table = visctx.compose_dataset(source, tmp_path / "out").table

    assert table.groupby(["label", "split", "background_kind"]).size().tolist() == [72] * 80
    assert_groups_keep_to_one_side(table)
    for name, part in origins(tmp_path / "out")["background"].items():
        own = source.samples.boxes.select(source.table["image"].str.endswith(part["photograph"]))
        boxes, square = own.xyxy, np.array(part["box"])
        assert not ((boxes[:, :2] < square[2:]) & (boxes[:, 2:] > square[:2])).all(axis=1).any()
        assert name.split("-")[0] in own.labels


def test_eth80_is_split_by_toy_on_flat_colours(real_data, tmp_path, caplog):
    pattern = "{class}/{item}-090-{view}"
    source = visctx.import_dataset(real_data("eth80"), tmp_path / "set", pattern=pattern)

    table = visctx.compose_dataset(source, tmp_path / "out", items=10).table

    assert table.groupby("label")["group"].nunique().tolist() == [10] * 8
    assert_groups_keep_to_one_side(table)
    assert "flat colours only" in caplog.text
