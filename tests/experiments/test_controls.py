"""Planted data, on which the worth of context is known."""

import zlib
from collections import Counter

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

import visctx
from visctx.datasets import drawn
from visctx.datasets.stage import HEIGHT, WIDTH, Sprite
from visctx.experiments.design import SHUFFLED_TRAINING, Design

CLASSES = ["car", "plane", "boat", "helicopter"]
COLOURS = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200], [200, 200, 60]])


class PlantedStage:
    """Objects and maps are plain colours, each a little different, which may tell the class."""

    def __init__(self, *, look_alike, telling_maps):
        self.look_alike, self.telling_maps = look_alike, telling_maps

    def ground(self, background, view):
        rng = np.random.default_rng(zlib.crc32(background.encode()))
        colour = rng.uniform(60, 200, 3)
        if self.telling_maps and not background.startswith("flat"):
            colour = COLOURS[CLASSES.index(background.split("-")[0])] + rng.normal(0, 10, 3)
        return np.full((HEIGHT, WIDTH, 3), colour + 3 * view, np.uint8)

    def sprite(self, item, view):
        label, rng = (
            CLASSES.index(item.split("-")[0]),
            np.random.default_rng(zlib.crc32(item.encode())),
        )
        colour = COLOURS[label // 2 if self.look_alike else label] + rng.normal(0, 10, 3)
        layer = np.ones((256, 256), np.float32)
        return Sprite(np.full((256, 256, 3), colour, np.float32), layer, 0 * layer)


def worth_of_context(tmp_path, monkeypatch, **plant):
    monkeypatch.setattr(drawn, "_open_stage", lambda studio: PlantedStage(**plant))
    dataset = visctx.render_dataset(tmp_path / "set", classes=4, views=2)
    assert dataset.classes == sorted(CLASSES)
    corner = FunctionTransformer(lambda windows: [window[0, 0] for window in windows])
    study = visctx.run_study(
        dataset,
        visctx.Settings(experiments="shuffled", features="object+surround"),
        extractors={"object": (corner, 64), "surround": (corner, 300)},
        engine=visctx.Engine(cache=None),
    )
    main = study.to_dict()["parts_of_gain"][0]
    assert (main["features"], main["test_set"]) == ("object+surround", "all-new")
    parts = main["ignoring_clutter"]["value"] + main["context_itself"]["value"]
    assert parts == pytest.approx(main["gain"]["value"])
    assert "One class" not in (main["context_itself"]["not_testable"] or "")
    return main["context_itself"]


@pytest.mark.parametrize("look_alike", [False, True])
def test_maps_that_say_nothing_of_the_class_are_worth_nothing(look_alike, tmp_path, monkeypatch):
    worth = worth_of_context(tmp_path, monkeypatch, look_alike=look_alike, telling_maps=False)

    assert worth["low"] <= 0 and worth["value"] < 10


def test_maps_that_decide_between_look_alike_classes_are_worth_much(tmp_path, monkeypatch):
    worth = worth_of_context(tmp_path, monkeypatch, look_alike=True, telling_maps=True)

    assert worth["value"] > 30 and worth["low"] > 10 and worth["not_testable"] is None


def test_shuffled_training_puts_every_class_equally_often_on_every_learned_map(tmp_path):
    design = Design(visctx.render_dataset(tmp_path), 0)
    before = design.dataset.samples.take(design.draw(100, 0))

    after = design.samples(SHUFFLED_TRAINING)

    counts = Counter(zip(after.boxes.labels, (i.background for i in after.images), strict=True))
    assert len(counts) == 10 * 30 and set(counts.values()) == {12}
    assert {i.background for i in after.images} == {i.background for i in before.images}
    assert [(i.item, i.view) for i in after.images] == [(i.item, i.view) for i in before.images]
