"""Each rescoring feature against its definition, written out for one detection at a time."""

from math import log

import numpy as np
import pytest
from scipy.special import logit

from visctx.bounds import Boxes
from visctx.bounds.rescoring.features import PRIOR_COLUMNS, compute, feature_names
from visctx.bounds.rescoring.scenes import Scenes

FREQUENT = np.array([0, 2])
NAMES = feature_names(FREQUENT)


def plain_features(i, xyxy, label, score):
    """Return the features of detection `i` by name, given all detections of its image."""
    left, top, right, bottom = xyxy.T
    width, height, logits = right - left, bottom - top, logit(score)
    area, x, y = width * height, (left + right) / 2, (top + bottom) / 2
    in_class = label == label[i]
    best = np.argmax(score * in_class)
    features = {
        "logit": logits[i],
        "score": score[i],
        "log_short_side": log(min(width[i], height[i])),
        "elongation": abs(log(width[i] / height[i])),
        "log_left_margin": log(1 + left[i]),
        "log_top_margin": log(1 + top[i]),
        "log_right_margin": log(1 + right.max() - right[i]),
        "log_bottom_margin": log(1 + bottom.max() - bottom[i]),
        "mean_score": (score.sum() - score[i]) / (len(score) - 0.5),
        "log_width": log(width[i]),
        "log_height": log(height[i]),
        "log_aspect": log(width[i] / height[i]),
        "log_area": log(area[i]),
        "centre_x": x[i],
        "centre_y": y[i],
        **dict(zip(("left", "top", "right", "bottom"), xyxy[i], strict=True)),
        "log_rank_in_class": log((score[in_class] >= score[i]).sum()),
        "log_rank_in_image": log((score >= score[i]).sum()),
        "log_count_in_class": log(in_class.sum()),
        "log_count_in_image": log(len(score)),
        "logit_below_class_best": logits[best] - logits[i],
        "logit_below_image_best": logits.max() - logits[i],
        "log_area_over_class_best": log(area[i] / area[best]),
        "bottom_below_class_best": (bottom[i] - bottom[best]) / (height[i] + height[best]),
        "relative_width": width[i] / right.max(),
        "relative_height": height[i] / bottom.max(),
    }

    sides = np.minimum(xyxy[:, 2:], xyxy[i, 2:]) - np.maximum(xyxy[:, :2], xyxy[i, :2])
    shared = np.maximum(sides, 0).prod(axis=1)
    iou = shared / (area + area[i] - shared)
    inside, around = score * shared / area[i], score * shared / area
    dx, dy = x - x[i], y - y[i]
    nearby = score / (1 + (np.hypot(dx, dy) / (2 * height[i])) ** 4)
    other, same, apart = ~in_class, in_class & (score != score[i]), iou < 0.1

    def largest(values, mask):
        return values[mask].max(initial=0)

    soft_count = 0
    for value in sorted(score[same & apart], reverse=True):
        soft_count += value / (1 + soft_count)
    size_ratio = np.minimum(area / area[i], area[i] / area)
    features |= {
        "rival_max": largest(score * iou**2, other),
        "rival_sum": (score * iou**2)[other].sum(),
        "other_inside": largest(inside, other),
        "other_around": largest(around, other),
        "other_score": largest(score, other & (iou < 0.5)),
        "apart_score": largest(score, same & apart),
        "apart_size_ratio": largest(score * size_ratio, same & apart),
        "apart_soft_count": soft_count,
        "apart_log_size": (score * np.log(area[i] / area) / 2)[same & apart].sum()
        / (0.3 + score[same & apart].sum()),
        "same_mean_score": score[same].sum() / (same.sum() + 0.5),
        "inner_count": score[same & (shared > 0.7 * area)].sum(),
        "inner_cover": inside[same & (shared > 0.7 * area)].sum(),
        "same_cover": inside[same].sum(),
        "touching_count": score[same & (shared > 0)].sum(),
        "other_cover": inside[other & (iou < 0.5)].sum(),
    }
    for rank, mask in {"stronger": score > score[i], "weaker": score < score[i]}.items():
        features[f"{rank}_iou"] = largest(iou, same & mask)
        features[f"{rank}_weighted_iou"] = largest(score * iou, same & mask)
        features[f"{rank}_inside"] = largest(inside, same & mask)
        features[f"{rank}_around"] = largest(around, same & mask)
        features[f"{rank}_weighted_iou_sum"] = (score * iou)[same & mask].sum()
        features[f"{rank}_rival_score"] = largest(score, other & mask & (iou > 0.5))
        j = np.argmax(score * iou * (same & mask))
        edges = np.abs(xyxy[i] - xyxy[j]) / np.tile([width[i], height[i]], 2)
        against_partner = {
            "lead": logits[j] - logits[i],
            "width": log(width[i] / width[j]),
            "height": log(height[i] / height[j]),
            "edges": np.exp(-8 * edges).sum(),
        }
        has_partner = (iou[same & mask] > 0).any()
        features |= {f"{rank}_{key}": has_partner * own for key, own in against_partner.items()}
    on_side = {
        "left": -dx > abs(dy),
        "right": dx > abs(dy),
        "above": -dy > abs(dx),
        "below": dy > abs(dx),
    }
    for side, mask in on_side.items():
        features[f"other_{side}"] = largest(nearby, other & apart & mask)
        features[f"same_{side}"] = largest(nearby, same & apart & mask)
    for k in FREQUENT:
        features[f"class{k}_in_image"] = largest(score, other & (label == k) & (iou < 0.5))
        features[f"class{k}_nearby"] = largest(nearby, other & (label == k) & (iou < 0.5))
    return features


@pytest.fixture(scope="module")
def computed_and_plain():
    rng = np.random.default_rng(0)
    image, label, score = rng.integers(4, size=120), rng.integers(3, size=120), rng.random(120)
    xywh = np.hstack([rng.uniform(0, 60, (120, 2)), rng.uniform(10, 50, (120, 2))])
    boxes = Boxes.from_arrays(image, label, xywh, score, layout="xywh")
    plain = []
    for row in range(120):
        own = image == image[row]
        plain.append(plain_features(own[:row].sum(), boxes.xyxy[own], label[own], score[own]))
    scenes = Scenes.of(boxes.xyxy, image=image, label=label, logits=logit(score), relative=False)
    return compute(scenes, FREQUENT), plain


@pytest.mark.parametrize("name", [name for name in NAMES if name not in NAMES[PRIOR_COLUMNS]])
def test_each_feature_equals_its_definition(computed_and_plain, name):
    computed, plain = computed_and_plain
    expected = [features[name] for features in plain]

    assert np.ptp(expected) > 0.05
    np.testing.assert_allclose(computed[:, NAMES.index(name)], expected, rtol=1e-5, atol=1e-5)
