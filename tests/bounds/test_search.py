import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from tests.bounds.videos import filmed
from visctx.bounds import Boxes, bin_ap, context_bound, simulate
from visctx.bounds.relations import Context, Relation
from visctx.errors import InputError
from visctx.formats.joining.join import join
from visctx.metrics.matching import Matcher
from visctx.metrics.rules import TP


def plain_relations(box, objects, names):
    """The relations of one detection, straight from their definition."""
    found = set()
    for other, name in zip(objects, names, strict=True):
        shared = np.maximum(
            np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2]), 0
        ).prod()
        if shared / ((box[2:] - box[:2]).prod() + (other[2:] - other[:2]).prod() - shared) < 0.1:
            offset = (other[:2] + other[2:]) / 2 - (box[:2] + box[2:]) / 2
            x, y = (math.floor(10 * d / (13 * (box[3] - box[1])) + 0.5) for d in offset)
            found |= {f"has {name}", f"{name} at [{y},{x}]"}
    return found


def test_the_search_equals_a_plain_one():
    joined = join(*simulate(40, 2, planted=0.3))
    truth, found = joined.truth, joined.detections
    rows = np.flatnonzero(found.label == 0)
    is_tp, scores = Matcher(joined, "coco").tp_labels(0.5)[rows] == TP, found.scores[rows]
    positives, labels = (truth.label == 0).sum(), np.array(truth.class_names)[truth.label]
    bins = np.array([min(10 * (is_tp & (scores >= s)).sum() // positives, 9) for s in scores])
    near = [truth.image == found.image[row] for row in rows]
    sets = [
        plain_relations(found.xyxy[r], truth.xyxy[n], labels[n])
        for r, n in zip(rows, near, strict=True)
    ]

    def value(holds):
        t, f = (np.bincount((2 * bins + holds)[m], minlength=20) for m in (is_tp, ~is_tp))
        order = sorted(np.flatnonzero(t), key=lambda c: (-t[c] / (t[c] + f[c]), t[c] + f[c]))
        return round(bin_ap(t[order], f[order], positives), 9)

    row = context_bound(truth, found, rule="coco", permutations=0).classes[0]
    for finding, classes in ((row.best, ["cup", "plate"]), (row.other_classes, ["plate"])):
        span = range(-3, 4)
        names = [f"has {c}" for c in classes]
        names += [f"{c} at [{y},{x}]" for c in classes for y in span for x in span]
        holds = {name: np.array([name in s for s in sets]) for name in names}
        top = sorted(names, key=lambda name: -value(holds[name]))[:50]
        tried = {None: value(0), top[0]: value(holds[top[0]])}
        for word, combine in (("and", np.logical_and), ("or", np.logical_or)):
            tried |= {
                f"{a} {word} {b}": value(combine(holds[a], holds[b]))
                for a, b in combinations(top, 2)
            }
        assert finding.relation == max(tried, key=tried.get)
        assert finding.search_gain == pytest.approx(max(tried.values()) - tried[None])


@pytest.mark.parametrize("source", ["truth", "detections"])
def test_a_planted_relation_is_found_and_significant(source):
    result = context_bound(*simulate(400, 3, planted=0.7), permutations=59, context_from=source)
    rows = {row.name: row for row in result.classes}
    assert "plate at [0,-1]" in rows["cup"].other_classes.relation
    assert "a plate to the left" in rows["cup"].other_classes.in_words
    assert rows["cup"].other_classes.is_significant
    assert not rows["chair"].other_classes.is_significant
    assert result.ranked[-1].name == "chair"
    capacity = rows["cup"].capacity["background"]
    assert capacity.accuracy > 60 > capacity.chance > 50


def test_independent_context_is_significant_about_one_time_in_twenty():
    results = [context_bound(*simulate(120, 6, seed=s), permutations=19, seed=s) for s in range(30)]
    for search in ("best", "other_classes"):
        found = [getattr(row, search) for result in results for row in result.classes]
        assert 0.01 < np.mean([finding.p_value <= 0.05 for finding in found]) < 0.1
        assert abs(np.mean([finding.gain_beyond_chance for finding in found])) < 0.3


def test_a_lone_object_gives_itself_away_but_only_to_the_first_search():
    truth, found = simulate(600, 2, objects=2)
    single = np.bincount(truth.image[truth.label == 0], minlength=600) == 1
    both = (b.select(single[b.image]).with_images(np.flatnonzero(single)) for b in (truth, found))
    cup = context_bound(*both, permutations=19).classes[0]
    assert cup.best.own_class
    assert cup.best.gain_beyond_chance > 10
    assert not cup.other_classes.own_class
    assert cup.other_classes.gain_beyond_chance < 2


def test_groups_keep_repeated_frames_from_seeming_significant():
    truth, found, groups = filmed(simulate(60, 2, objects=8), 8)
    naive, grouped = (
        context_bound(truth, found, permutations=39, groups=g) for g in ("none", groups)
    )
    assert naive.summary()["passing"] == 2
    assert grouped.summary()["passing"] == 0


def test_groups_may_travel_in_the_ground_truths_table():
    truth, found, groups = filmed(simulate(20, 2, objects=8), 3)
    grouped = replace(truth, image_groups=[f"video {groups[name]}" for name in truth.image_names])

    result = context_bound(grouped, found, permutations=5).to_dict()

    assert result == context_bound(truth, found, permutations=5, groups=groups).to_dict()
    ungrouped = context_bound(truth, found, permutations=5, groups="none").to_dict()
    assert result["classes"] != ungrouped["classes"]
    with pytest.raises(InputError, match="no group for extra"):
        context_bound(grouped, found, sizes={"0": (640, 480), "extra": (640, 480)})


def test_borrowed_context_is_scaled_to_the_image_that_takes_it():
    boxes = Boxes.from_arrays("ab", "xy", [[1, 1, 2, 2], [4, 6, 8, 9]])
    context = Context.of(replace(boxes, image_sizes=[[10, 10], [20, 30]]), 0.0)
    moved = context.taken_from(np.array([1, 0]))
    np.testing.assert_allclose(moved.objects, [[2, 2, 4, 3, 2], [2, 3, 4, 6, 6]])
    assert moved.label.tolist() == [1, 0]


def test_errors_take_their_type_from_the_box_they_overlap_most():
    truth = Boxes.from_arrays("aa", ["cat", "dog"], [[0, 0, 50, 50], [100, 0, 150, 50]])
    boxes = [[0, 0, 50, 50], [0, 0, 50, 50], [30, 0, 80, 50], [100, 0, 150, 50], [45, 45, 95, 95]]
    found = Boxes.from_arrays("a" * 5, ["cat"] * 5, boxes, [5, 4, 3, 2, 1])
    cat = context_bound(truth, found, permutations=0).classes[0]
    assert cat.errors == {"background": 1, "other_class": 1, "localisation": 2}
    assert (cat.capacity["background"].accuracy, cat.capacity["localisation"].accuracy) == (100, 50)


def test_results_do_not_depend_on_the_number_of_threads_but_on_the_seed():
    scene = simulate(80)
    runs = [
        context_bound(*scene, permutations=9, jobs=j, seed=s) for j, s in ((1, 0), (3, 0), (1, 1))
    ]
    assert runs[0].to_dict() == runs[1].to_dict()
    assert runs[0].summary()["chance"] != runs[2].summary()["chance"]


def test_relations_in_words():
    assert Relation("owl", (-3, 1)).in_words("cat") == "an owl far above, to the right"
    assert Relation("cat").in_words("cat") == "another cat in the image"
