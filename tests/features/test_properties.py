import pickle

import cv2
import numpy as np
import pytest
from skimage import data
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import visctx
from tests.devices import backend_named
from visctx.features.hmax import gabor_filters

IMAGE = data.astronaut()


def grating(degrees, period, side=128):
    """Stripes that run `degrees` anticlockwise from the horizontal."""
    y, x = np.mgrid[:side, :side]
    across = x * np.sin(np.radians(degrees)) + y * np.cos(np.radians(degrees))
    return (128 + 100 * np.cos(2 * np.pi * across / period)).astype(np.uint8)


def test_filters_have_their_defining_values():
    filters = gabor_filters(7)

    np.testing.assert_allclose(
        filters[2, 3, :4], [0.102989, -0.190772, -0.053779, 0.284627], atol=1e-6
    )
    np.testing.assert_allclose(filters[3, 1, [1, 5]], [0.281456, 0.077592], atol=1e-6)


@pytest.mark.parametrize("channel", range(4))
def test_each_orientation_channel_prefers_its_own_grating(channel):
    c1 = visctx.Hmax().c1(grating(45 * channel, period=6))[1].mean(axis=(1, 2))
    gist = visctx.Gist().transform([grating(45 * channel, period=2.6)])[0, :256].reshape(4, -1)

    assert c1[channel] > 3 * np.delete(c1, channel).max()
    assert gist[channel].mean() > np.delete(gist.mean(axis=1), channel).max()


def test_a_small_shift_moves_c2_far_less_than_another_image_does():
    hmax = visctx.Hmax(patches_per_size=25).fit([data.coffee(), data.chelsea()])
    here, shifted, other = hmax.transform(
        [IMAGE[:200, 100:300], IMAGE[3:203, 104:304], IMAGE[300:500, :200]]
    )

    assert np.abs(here - shifted).mean() < 0.35 * np.abs(here - other).mean()


@pytest.mark.parametrize("odd", ["colour", "orientation"])
def test_the_odd_one_out_draws_the_first_fixation(odd):
    image = np.full((512, 512, 3), 40, np.uint8)
    for y in range(64, 512, 96):
        for x in range(64, 512, 96):
            target = (y, x) == (352, 160)
            dy, dx = (20, 4) if target and odd == "orientation" else (4, 20)
            colour = (220, 0, 0) if target and odd == "colour" else (0, 220, 0)
            image[y - dy : y + dy, x - dx : x + dx] = colour

    fixations = visctx.fixations(visctx.saliency(image), 3)

    assert np.abs(fixations[0] - (352, 160)).max() <= 16
    assert np.hypot(*(fixations[1] - fixations[0])) > 16 * 32 / 6


def test_a_flat_image_has_zero_features_and_no_fixations():
    flat = np.full((100, 90, 3), (200, 30, 77), np.uint8)

    assert not visctx.Gist().transform([flat]).any()
    assert not np.any([band.any() for band in visctx.Hmax().c1(flat)])
    assert visctx.fixations(visctx.saliency(flat), 5).shape == (0, 2)


def test_c1_pools_s1_and_c2_pools_s2():
    image = IMAGE[100:190, 180:290]
    hmax = visctx.Hmax(
        filter_sizes=(7, 11, 15, 21), strides=(3, 6), patch_sizes=(3, 5), patches_per_size=7
    )
    hmax.fit([IMAGE[200:300, :100]])

    s1, c1, s2 = hmax.s1(image), hmax.c1(image), hmax.s2(image)

    assert s1.shape == (4, 4, 90, 110)
    assert c1[1][2, 5, 7] == pytest.approx(s1[2:, 2, 30:42, 42:54].max(), abs=1e-5)
    least = np.min([band.min(axis=(1, 2)) for band in s2], axis=0)
    np.testing.assert_allclose(hmax.transform([image])[0], least, atol=1e-4)


def test_the_named_maps_lead_to_gist():
    image = IMAGE[100:164, 180:244]

    maps = visctx.Gist().maps(image).values()
    means = visctx.Gist().transform([image]).reshape(34, 16).mean(axis=1)

    np.testing.assert_allclose([plane.mean() for plane in maps], means, rtol=1e-3, atol=1e-3)


def test_patches_come_from_the_images_that_are_large_enough():
    large, small = IMAGE[:76, 100:176], IMAGE[300:375, :200]
    hmax = visctx.Hmax(patches_per_size=12).fit(iter([small, large, small]))

    assert hmax.transform([large]).max() < 1e-6
    assert not np.array_equal(
        hmax.patches_[0], clone(hmax).set_params(seed=1).fit([large]).patches_[0]
    )
    with pytest.raises(visctx.InputError, match="No image is at least 76"):
        hmax.fit([small])


@pytest.mark.parametrize("kind", ["Hmax", "Gist", "Spin", "Hog", "Colour"])
def test_values_do_not_depend_on_threads_or_on_the_other_images(kind):
    images = [IMAGE[k : k + 96, : 96 + k % 2] for k in (0, 40, 80, 121, 160)] + [IMAGE[:96, :96, 0]]
    extractor = getattr(visctx, kind)(jobs=2).fit(images)

    together = extractor.transform(images)
    alone = pickle.loads(pickle.dumps(extractor)).set_params(jobs=1)

    assert together.shape == (6, len(extractor.get_feature_names_out()))
    np.testing.assert_array_equal(together, [alone.transform([image])[0] for image in images])
    assert extractor.transform([]).shape == (0, together.shape[1])


def test_spin_changes_far_less_with_rotation_than_gist():
    turn = cv2.getRotationMatrix2D((255.5, 255.5), 135, 1)
    images = [image[128:384, 128:384] for image in (IMAGE, cv2.warpAffine(IMAGE, turn, (512, 512)))]
    images.append(data.coffee()[:256, :256])

    def change(extractor):
        here, turned, other = extractor.transform(images)
        return np.abs(here - turned).mean() / np.abs(here - other).mean()

    assert change(visctx.Spin()) < 0.4 * change(visctx.Gist())
    on_gpu = visctx.Spin(device=backend_named("cuda-stand-in")).transform(images)
    np.testing.assert_allclose(on_gpu, visctx.Spin().transform(images), atol=0.01)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ([IMAGE, IMAGE[:63]], "Image 1 is 512 x 63 pixels, too small"),
        ([IMAGE / 255], "float64"),
        ([np.zeros((80, 80, 4), np.uint8)], r"shape \(80, 80, 4\)"),
        (IMAGE, "single image in a list"),
    ],
)
def test_unusable_images_are_named(images, cause):
    with pytest.raises(visctx.InputError, match=cause):
        visctx.Gist().transform(images)


def test_hmax_needs_a_dictionary_and_valid_settings():
    with pytest.raises(NotFittedError):
        visctx.Hmax().transform([IMAGE])
    with pytest.raises(visctx.InputError, match="filter_sizes"):
        visctx.Hmax(filter_sizes=(7, 8)).c1(IMAGE)
    with pytest.raises(visctx.InputError, match="patches holds"):
        visctx.Hmax([np.zeros((5, 3, 4, 4))]).transform([IMAGE])
