from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import stats

from visctx.annotations.splits import STUDY_SPLITS
from visctx.datasets.rendered import CLASSES, VERSION, Renderer, RenderRecipe, camera, manifest
from visctx.datasets.rendered.canvas import SIZE
from visctx.datasets.rendered.shading import rasterise
from visctx.datasets.stage import CENTRE, composite
from visctx.errors import InputError
from visctx.formats.images import read_image, write_image

REFERENCE = Path(__file__).with_name(f"version-{VERSION}.png")
TILE = 32


@pytest.fixture(scope="module")
def renderer():
    return Renderer(RenderRecipe())


@pytest.fixture(scope="module")
def full():
    return manifest(RenderRecipe())


def frame(stage, item, background, view):
    return composite(stage.ground(background, view), stage.sprite(item, view))


def thumbnails(stage):
    """One row per class: its six maps, then its ten items, in assorted views."""
    rows = []
    for c, label in enumerate(CLASSES):
        maps = [stage.ground(f"{label}-map-{k + 1}", (c + 5 * k) % 24) for k in range(6)]
        items = [
            frame(stage, f"{label}-{k + 1:02d}", "flat-white", (c + 7 * k) % 24)[CENTRE]
            for k in range(10)
        ]
        rows.append(
            [cv2.resize(p, (TILE, TILE), interpolation=cv2.INTER_AREA) for p in maps + items]
        )
    return np.array(rows)


@pytest.fixture(scope="module")
def tiles(renderer):
    return thumbnails(renderer).astype(float)


def test_the_full_database_has_the_papers_size(full):
    assert len(full) == len(full.drop_duplicates(["item", "background", "view"])) == 28_800
    assert full["split"].value_counts().to_dict() == dict.fromkeys(STUDY_SPLITS, 7_200)
    assert set(full.groupby(["label", "split", "background_kind"]).size()) == {360}
    assert full["label"].nunique() == 10


def test_flat_colours_are_shared_and_maps_are_not(full):
    classes = full.groupby(["background_kind", "background"])["label"].nunique()

    assert classes["uniform"].tolist() == [10] * 6
    assert classes["context"].tolist() == [1] * 60


@pytest.mark.parametrize(
    ("column", "also_learned"), [("item", "learned-item"), ("background", "learned-background")]
)
def test_nothing_new_is_in_training(full, column, also_learned):
    used = full.groupby("split")[column].agg(set)

    assert used["train"] == used[also_learned]
    for split in set(STUDY_SPLITS) - {"train", also_learned}:
        assert not used["train"] & used[split]


def test_a_small_database_is_a_balanced_part_of_the_full_one(full):
    small = manifest(RenderRecipe(classes=3, items=4, backgrounds=4, views=6))

    assert len(small.merge(full)) == len(small) == 3 * 4 * 4 * 6
    assert set(small.groupby(["label", "split", "background_kind"]).size()) == {12}
    cameras, rotations = np.divmod(small["view"].unique(), 8)
    assert np.bincount(cameras).tolist() == [2, 2, 2]
    assert len(set(rotations)) == 6


def test_any_number_of_views_gives_that_many():
    for views in range(1, 25):
        table = manifest(RenderRecipe(classes=2, items=2, backgrounds=4, views=views))
        assert len(set(table["view"]) & set(range(24))) == views


@pytest.mark.parametrize(
    ("field", "value"),
    [("seed", -1), ("classes", 11), ("items", 3), ("backgrounds", 6), ("views", 0), ("views", 2.0)],
)
def test_a_bad_recipe_is_refused(field, value):
    with pytest.raises(InputError, match=f"{field} is {value}. Give"):
        RenderRecipe(**{field: value})


def test_unknown_names_and_views_are_refused(renderer):
    with pytest.raises(InputError, match="no item 'car-11'"):
        renderer.sprite("car-11", 0)
    with pytest.raises(InputError, match="no background 'moon'"):
        renderer.ground("moon", 0)
    with pytest.raises(InputError, match="no view 24"):
        renderer.sprite("car-01", 24)


def test_the_same_seed_gives_the_same_pixels_in_any_order_and_thread(renderer):
    rows = [(f"boat-0{i}", f"boat-map-{m}", v) for i in (1, 2) for m in (1, 2) for v in (3, 20)]
    other = Renderer(RenderRecipe(classes=3, items=2, backgrounds=4))

    with ThreadPoolExecutor(4) as pool:
        backwards = list(pool.map(lambda row: frame(other, *row), rows[::-1]))

    assert np.array_equal(backwards[::-1], [frame(renderer, *row) for row in rows])


def test_another_seed_gives_other_items_and_maps(renderer):
    other = Renderer(RenderRecipe(seed=1))

    assert np.abs(other.sprite("car-01", 0).alpha - renderer.sprite("car-01", 0).alpha).sum() > 200
    assert cv2.absdiff(other.ground("car-map-1", 0), renderer.ground("car-map-1", 0)).mean() > 10


def test_the_pixels_are_those_of_this_version(tiles):
    """After a deliberate change, raise VERSION and run this file as a script."""
    expected = read_image(REFERENCE).reshape(10, TILE, 16, TILE, 3).swapaxes(1, 2)

    error = np.abs(tiles - expected)

    assert error.mean(axis=(2, 3, 4)).max() < 1
    assert error.max() <= 8


def test_no_two_maps_or_items_look_alike(tiles):
    for pictures, least in ((tiles[:, :6], 8), (tiles[:, 6:], 2)):
        flat = pictures.reshape(-1, TILE * TILE * 3)
        assert (
            min(np.abs(flat[:k] - flat[k]).mean(axis=1).min() for k in range(1, len(flat))) > least
        )


@pytest.mark.parametrize("label", CLASSES)
def test_objects_and_shadows_lie_within_the_window(renderer, label):
    for view in range(24):
        sprite = renderer.sprite(f"{label}-{view % 3 + 1:02d}", view)
        drawn = np.maximum(sprite.alpha, sprite.shadow)

        assert max(drawn[[0, -1]].max(), drawn[:, [0, -1]].max()) < 1e-3
        assert sprite.alpha[118:138, 118:138].max() == 1
        assert ((sprite.alpha > 0) & (sprite.alpha < 1)).sum() > 100, "edges are antialiased"
        assert (sprite.shadow * (1 - sprite.alpha)).sum() > 50, "the shadow shows"
        assert (sprite.colour <= 255 * sprite.alpha[..., None]).all()


def test_items_of_a_class_differ_in_outline(renderer):
    for label in CLASSES:
        outlines = np.array([renderer.sprite(f"{label}-{k:02d}", 16).alpha for k in range(1, 11)])
        assert min(np.abs(outlines[:k] - outlines[k]).sum((1, 2)).min() for k in range(1, 10)) > 200


def test_colour_does_not_give_the_class_away():
    def tint(sprite):
        red, green, blue = sprite.colour.sum(axis=(0, 1))
        return np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue)

    stages = [Renderer(RenderRecipe(seed=seed)) for seed in range(2)]
    hues = np.array(
        [[tint(s.sprite(f"{c}-{k:02d}", 0)) for s in stages for k in range(1, 11)] for c in CLASSES]
    )

    assert stats.kruskal(*np.cos(hues)).pvalue > 0.01
    assert stats.kruskal(*np.sin(hues)).pvalue > 0.01
    gaps = np.abs(np.angle(np.exp(1j * (hues.reshape(-1, 1) - hues.ravel())))) + 9 * np.eye(200)
    hits = (gaps.argmin(axis=1) // 20 == np.arange(200) // 20).mean()
    assert hits < 0.18, "the item nearest in hue is of the same class one time in ten"


def test_every_corner_of_every_view_is_on_the_map():
    corners = np.array([[(0, 0), (959, 0), (0, 719), (959, 719)]], float)
    for view in range(24):
        to_map = np.linalg.inv(camera.homography(view, SIZE, 960, 720))
        assert np.abs(cv2.perspectiveTransform(corners, to_map) - SIZE / 2).max() < SIZE / 2 - 2


def test_object_and_map_turn_together(renderer):
    square = np.s_[:, 120:840]
    first, turned = (frame(renderer, "tank-01", "tank-map-1", view)[square] for view in (0, 2))
    outline, turned_outline = (renderer.sprite("tank-01", view).alpha for view in (0, 2))

    assert np.abs(np.rot90(outline) - turned_outline).mean() < 1e-3
    assert np.median(cv2.absdiff(np.rot90(first).copy(), turned)) == 0
    assert np.median(cv2.absdiff(first, turned)) > 5


def test_tilted_cameras_see_map_and_model_in_one_perspective():
    point = np.array([130.0, -70, 0])
    for view in range(24):
        x, y, w = camera.homography(view, 1001, 961, 721) @ (500 + 130, 500 + 70, 1)
        assert (x / w - 480, y / w - 360) == pytest.approx(camera.project(point, view)[:2])


def test_the_nearest_triangle_owns_each_pixel_it_covers():
    floor = [[(1, 1, 0), (9, 1, 0), (9, 9, 0)], [(1, 1, 0), (1, 9, 0), (9, 9, 0)]]
    ramp = [(0, 0, -5), (40, 0, 35), (0, 40, -5)]  # z = x - 5

    depth, owner = rasterise(np.array([*floor, ramp], float), 10)

    assert (owner[1:9, 1:5] < 2).all()
    assert (owner[:, 5:] == 2).all()
    assert (owner[0] == 2).all()
    assert depth[4, 5:] == pytest.approx([0.5, 1.5, 2.5, 3.5, 4.5])


def test_cached_arrays_cannot_be_changed(renderer):
    sprite = renderer.sprite("car-01", 0)
    grounds = renderer.ground("car-map-1", 0), renderer.ground("flat-red", 0)

    assert not any(a.flags.writeable for a in (*grounds, *vars(sprite).values()))


if __name__ == "__main__":
    sheet = thumbnails(Renderer(RenderRecipe())).swapaxes(1, 2)
    write_image(REFERENCE, sheet.reshape(10 * TILE, 16 * TILE, 3))
