"""Views and pooling weights, which need no network."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visctx.features.pooled import ImageViews, object_weights, ring_weights


def views_of(image):
    return ImageViews(image, side=280, stride=14)


def test_objects_share_the_scene_and_only_small_ones_get_a_close_up():
    views = views_of(np.zeros((480, 640, 3), np.uint8))

    large, small = views.of(np.array([0.0, 0, 320, 240])), views.of(np.array([9.0, 9, 12, 14]))

    assert large.scene.pixels is small.scene.pixels and large.scene.pixels.shape == (280, 280, 3)
    assert large.scene.box.tolist() == [0, 0, 0.5, 0.5]
    assert large.close_up is None and small.close_up.pixels.shape == (98, 98, 3)


@pytest.mark.parametrize("corner", [(0, 0), (2480, 1490), (5950, 3950)])
def test_a_small_object_in_a_large_image_is_seen_in_a_tile(corner):
    image, box = np.zeros((4000, 6000, 3), np.uint8), np.add(corner * 2, (0.0, 0, 50, 50))
    image[corner[1] : corner[1] + 50, corner[0] : corner[0] + 50] = 255

    scene, close_up = views_of(image).of(box)

    assert 20 * (scene.box[2] - scene.box[0]) >= 0.5  # patches; it has 0.17 in the whole image
    for view in (scene, close_up):
        left, top, right, bottom = (view.box * len(view.pixels)).round().astype(int)
        assert view.pixels[top:bottom, left:right].sum() > 0.8 * view.pixels.sum() > 0


def test_the_ring_leaves_out_the_box_and_the_far_scene():
    box = np.array([0.4, 0.4, 0.6, 0.5])

    ring, inside = ring_weights(box, 10).round(3), object_weights(box, 10)

    expected = np.zeros((10, 10))
    expected[3:6, 2:8], expected[4, 4:6] = 1, 0
    np.testing.assert_array_equal(ring, expected)
    assert inside[4, 4:6].sum() > 0.9


@given(
    st.integers(16, 3000), st.integers(16, 700), st.lists(st.floats(0, 1), min_size=4, max_size=4)
)
def test_any_box_in_any_image_has_weights(width, height, corners):
    box = (np.sort(np.reshape(corners, (2, 2)), axis=0) * (width, height)).ravel()

    for view in filter(None, views_of(np.zeros((height, width, 3), np.uint8)).of(box)):
        assert view.box.min() >= 0 and view.box.max() <= 1
        assert object_weights(view.box, 20).sum() > 0.2 and ring_weights(view.box, 20).min() > 0
