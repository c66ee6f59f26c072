"""What each stimulus shows, and what it must not."""

from dataclasses import replace

import numpy as np
import pytest

import visctx
from tests.auditing.planted import BACKGROUNDS, CLASSES, OBJECTS, reads_object
from visctx.auditing.conditions import (
    CONTEXT_ONLY,
    OBJECT_ONLY,
    OTHER_BACKGROUND,
    SAME_BACKGROUND,
    Condition,
)
from visctx.datasets.painting import region_of
from visctx.datasets.scenes import Scenes


@pytest.fixture(scope="module")
def result(planted):
    return visctx.audit(reads_object, planted, classes=CLASSES, split="all", sweep_sample=9)


def shown(result, condition):
    """Yield each object's place, its photograph, its stimulus and its box's region."""
    places, samples = result.trials.stimuli(result.trials.shown(condition))[condition]
    assert len(places)
    for place, image, box in zip(places, samples.images, samples.boxes.xyxy, strict=True):
        pixels = image.load()
        yield place, result.samples.images[place].load(), pixels, region_of(box, pixels)


def is_vivid(image):
    """Only the objects' colours have a channel under 80."""
    return image.min(axis=2) < 80


def test_context_only_has_no_object_or_crowd_of_the_class(result):
    for _, photograph, image, region in shown(result, CONTEXT_ONLY):
        assert not is_vivid(image).any() and (image[region] == 128).all()
        assert (image == photograph).all(axis=2).mean() > 0.8


def test_object_only_has_the_mask_and_nothing_else(result):
    for place, _, image, region in shown(result, OBJECT_ONLY):
        is_object = (image == OBJECTS[CLASSES.index(result.samples.boxes.labels[place])]).all(
            axis=2
        )
        assert 350 < is_object[region].sum() == is_object.sum() < 450
        assert (image[~is_object] == 128).all()


@pytest.mark.parametrize("condition", [SAME_BACKGROUND, OTHER_BACKGROUND])
def test_a_swap_has_the_donors_background_and_none_of_its_objects(result, condition):
    for place, photograph, image, region in shown(result, condition):
        donor = result.trials.donors[condition][place]
        outside = np.ones(image.shape[:2], bool)
        outside[region] = False

        assert image.shape == photograph.shape and donor.photograph.load() is not photograph
        assert (donor.label == result.classes[result.true_class[place]]) == (
            condition == SAME_BACKGROUND
        )
        lead = image[outside].astype(int) - BACKGROUNDS[CLASSES.index(donor.label)]
        assert lead.min() >= -1 and lead.max() <= 32
        assert (image[region] == photograph[region]).all(axis=2).sum() > 280


def test_each_sweep_changes_its_own_part(result):
    for _, photograph, image, region in shown(result, Condition("extent", 1)):
        assert (image[region] == photograph[region]).all()
        assert (image != 128).any(axis=2).sum() == 29 * 29
    for _, photograph, image, region in shown(result, Condition("context-blur", 5)):
        assert (image[region] == photograph[region]).all(axis=2).sum() >= 350
        assert (image != photograph).any(axis=2).mean() > 0.5
    for _, photograph, image, _ in shown(result, Condition("object-blur", 12)):
        # The objects have one colour, so any change is background that the blur has let in.
        assert np.abs(image.astype(int) - photograph).max() <= 2
    places, samples = result.trials.stimuli(np.arange(90))[Condition("shift", 20)]
    moves = samples.boxes.xyxy - result.samples.boxes.xyxy[places]
    np.testing.assert_allclose(np.linalg.norm(moves[:, :2], axis=1), 0.2 * 29)
    assert moves[:, 0].min() < 0 < moves[:, 0].max()


def test_a_donor_is_of_another_group_and_holds_none_of_the_class(planted):
    samples = planted.samples
    labels, groups = samples.boxes.label.copy(), samples.boxes.image % 2
    labels[::4] = (labels[::4] + 1) % 3  # half of the images now hold two classes
    samples = replace(samples, boxes=replace(samples.boxes, label=labels).with_groups(groups))
    scenes, rows_of = Scenes(samples, seed=0), samples.rows_by_image()

    for row in range(len(samples)):
        same, other = scenes.same_class_donor(row), scenes.other_class_donor(row)

        assert {groups[rows_of[own.photograph][0]] for own in (same, other)} == {1 - groups[row]}
        assert labels[row] not in labels[rows_of[other.photograph]]
