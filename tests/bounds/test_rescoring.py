from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.bounds.videos import filmed
from tests.networks import needs_deep
from visctx import average_precision
from visctx.bounds import (
    Rescorer,
    context_bound,
    fit_rescorer,
    read_detections,
    simulate,
    validate_rescorer,
    write_boxes,
)
from visctx.bounds.rescoring import network
from visctx.errors import InputError
from visctx.formats.class_lists import COCO_IDS
from visctx.storage import archive

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(scope="module", autouse=True)
def brief_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "_LEAST_STEPS", 100)
        yield


def scene(images=500, seed=0):
    """Cups and plates come together, in sparse scenes. Chairs have no context."""
    return simulate(images, objects=1, strays=2, planted=1, seed=seed)


@pytest.fixture(scope="module")
def rescorer():
    return fit_rescorer(*scene(1500))


def aps(truth, found):
    return {row.name: row.ap for row in context_bound(truth, found, permutations=0).classes}


def test_a_stored_rescorer_gains_on_new_images(rescorer, tmp_path):
    truth, found = scene(1000, seed=1)
    rescorer.save(tmp_path / "r")
    scores = Rescorer.load(tmp_path / "r").apply(found)
    assert (scores == rescorer.apply(found)).all()
    assert aps(truth, replace(found, score=scores))["cup"] > aps(truth, found)["cup"] + 2


def test_a_score_depends_only_on_its_own_image_and_not_on_file_order(rescorer):
    found = scene(50, seed=2)[1]
    rows = np.flatnonzero(found.image < 20)[::-1]
    assert (rescorer.apply(found) != found.scores)[rows].any()
    np.testing.assert_allclose(rescorer.apply(found.select(rows)), rescorer.apply(found)[rows])


def test_validation_credits_planted_context_to_context():
    truth, found = scene(1000)
    result = validate_rescorer(truth, found)
    cup = next(change for change in result.classes if change.name == "cup")
    assert 0 < cup.context_low < cup.context_gain < cup.context_high
    assert cup.low < cup.gain < cup.high
    after = aps(truth, replace(found, score=result.scores))
    assert result.map_after == pytest.approx(np.mean(list(after.values())))
    assert result.map_before == pytest.approx(np.mean(list(aps(truth, found).values())))


def test_without_anything_to_learn_the_scores_are_left_alone():
    truth, found = simulate(200)
    assert (fit_rescorer(truth, found).apply(found) == found.scores).all()


def test_groups_keep_copies_of_an_image_from_teaching_each_other(monkeypatch):
    monkeypatch.setattr(network, "_LEAST_STEPS", 200)
    truth, found, groups = filmed(simulate(15, 2, objects=6), 20)
    assert validate_rescorer(truth, found, groups="none").mean.gain > 5
    assert validate_rescorer(truth, found, groups=groups).mean.gain < 1


@pytest.mark.parametrize("change", [lambda s: 100 * s, lambda s: np.log(s / (1 - s)) * 7 - 3])
def test_percentages_and_margins_are_rescored_on_their_own_scale(change):
    truth, found = scene(800)
    found = replace(found, score=change(found.scores))
    scores = fit_rescorer(truth, found).apply(found)
    assert aps(truth, replace(found, score=scores))["cup"] > aps(truth, found)["cup"] + 2
    assert abs(scores.mean() - found.scores.mean()) < found.scores.std() / 2


def test_threads_and_the_order_of_rows_do_not_change_the_result():
    truth, found = scene(400)
    one = validate_rescorer(truth, found, jobs=1)
    three = validate_rescorer(truth, found.select(np.arange(len(found))[::-1]), jobs=3)
    assert one.to_dict() == three.to_dict()
    assert one.mean.gain != 0


def test_another_detectors_output_is_refused_and_a_new_class_keeps_its_scores(rescorer):
    found = scene(20)[1]
    for other, message in (
        (replace(found, score=100 * found.scores), "scores from"),
        (replace(found, relative=True), "shares of the image"),
        (replace(found, class_names=("x", "y", "z")), "the rescorer knows"),
    ):
        with pytest.raises(InputError, match=message):
            rescorer.apply(other)
    scores = rescorer.apply(replace(found, class_names=("cup", "new", "chair")))
    assert ((scores == found.scores)[found.label < 2] == (found.label == 1)[found.label < 2]).all()


def scaled(boxes, factor):
    return replace(boxes, xyxy=boxes.xyxy * factor)


@pytest.fixture(params=["new", "version 1"])
def any_rescorer(request, rescorer):
    return rescorer if request.param == "new" else Rescorer.load(FIXTURES / "rescorer-v1.npz")


@pytest.mark.parametrize("factor", [4, 2, 0.25])
def test_boxes_from_images_of_another_size_are_refused_until_scaled(any_rescorer, factor):
    found = scene(60, seed=3)[1]

    with pytest.raises(InputError, match=r"times as large.*--box-scale"):
        any_rescorer.apply(scaled(found, factor))
    scores = any_rescorer.apply(scaled(found, factor), box_scale=1 / factor)
    np.testing.assert_allclose(scores, any_rescorer.apply(found))


def test_a_file_is_judged_as_a_whole(any_rescorer):
    found = scene(60, seed=3)[1]
    any_rescorer.apply(scaled(found, np.where(found.image == found.image[0], 4, 1)[:, None]))
    grown = found.xyxy + 1.5 * np.hstack([-found.extent, found.extent])
    with pytest.raises(InputError, match=r"has boxes [34].* times as large"):
        any_rescorer.apply(replace(found, xyxy=grown))


def test_relative_arrays_are_converted_if_sizes_are_known_and_else_refused(any_rescorer):
    found = scene(20, seed=3)[1]
    relative = scaled(found, 1 / np.array([640, 480, 640, 480]))

    np.testing.assert_allclose(any_rescorer.apply(relative), any_rescorer.apply(found), rtol=1e-4)
    with pytest.raises(InputError, match="shares of the image"):
        any_rescorer.apply(replace(relative, image_sizes=np.empty(0)))


def test_one_image_is_never_refused_for_its_box_sizes(tmp_path, caplog):
    rescorer = Rescorer.load(FIXTURES / "rescorer-v2.npz")

    for side in (0, 5, 50_000, 0.5):
        assert 0 < rescorer.rescore([[0, 0, side, side]], [0.5], ["cup"])[0] < 1
    rescorer.rescore([[50, 50, 20, 20]], [0.5], [["cup"]])
    assert caplog.text.count("in shares of the image") == caplog.text.count("negative size") == 1


@pytest.mark.parametrize(
    ("xyxy", "scores", "message"),
    [
        ([[0, 0, 9, np.nan]], [0.5], "row 0: a coordinate is missing"),
        ([[0, 0, 9, 9]], [np.nan], "row 0: the score is missing"),
        ([[0, 0, 9, 9]], [55], "fitted on scores from 0 to 1"),
        ([[0, 0, 9, 9]], [0.5, 0.5], "score has shape"),
        ([0, 0, 9, 9], [0.5], r"but \(n, 4\) is expected"),
    ],
)
def test_one_images_unsound_arrays_are_refused(rescorer, xyxy, scores, message):
    with pytest.raises(InputError, match=message):
        rescorer.rescore(xyxy, scores, ["cup"])


def test_an_image_may_be_empty_or_have_a_new_class(rescorer):
    assert rescorer.rescore([], [], []).shape == (0,)
    boxes, classes = [[10, 10, 50, 50], [60, 10, 99, 50]], ["Cup", "sofa"]
    for _ in range(2):
        assert (rescorer.rescore(boxes, [0.5, 0.5], classes) == 0.5).tolist() == [False, True]


@needs_deep
def test_tensors_with_gradients_or_in_bfloat16_give_the_scores_of_lists(rescorer):
    import torch

    boxes, scores = [[10, 10, 50, 50], [8, 40, 96, 64]], [0.5, 0.75]
    options = {"dtype": torch.bfloat16, "requires_grad": True}

    found = rescorer.rescore(
        *(torch.tensor(own, **options) for own in (boxes, scores)), ["cup"] * 2
    )

    np.testing.assert_array_equal(found, rescorer.rescore(boxes, scores, ["cup"] * 2))
    assert rescorer.rescore(torch.empty(0, 4), torch.empty(0), []).shape == (0,)


def test_under_the_coco_rule_the_fit_is_for_all_ten_thresholds():
    truth, found = simulate(300, objects=3, strays=0)
    # Boxes on the right are loose. All still find their objects at IoU 0.5.
    is_loose = found.xyxy[:, [0]] > 280
    found = replace(found, xyxy=found.xyxy + is_loose * 0.12 * np.tile(found.extent * [1, 0], 2))

    for_coco, for_one = (validate_rescorer(truth, found, rule="coco", iou=t) for t in (None, 0.5))

    assert for_coco.coco_mean.gain > 3 + for_one.coco_mean.gain
    assert for_coco.coco_mean.geometry_gain > 0.8 * for_coco.coco_mean.gain
    assert for_coco.coco_after["ap"] == pytest.approx(for_coco.coco_ap_after)


def test_a_file_that_was_cut_at_a_high_score_is_pointed_out():
    truth, found = simulate(30)

    def is_noted(boxes):
        return "probably cut" in " ".join(context_bound(truth, boxes, permutations=0).notes)

    assert is_noted(found.select(found.scores > 0.3)) and not is_noted(found)


def test_one_image_gets_the_scores_that_it_gets_in_a_file(any_rescorer):
    found = scene(60, seed=3)[1]
    expected = any_rescorer.apply(found)
    for image in range(60):
        rows = found.image == image
        scores = any_rescorer.rescore(found.xyxy[rows], found.scores[rows], found.labels[rows])
        np.testing.assert_allclose(scores, expected[rows], rtol=1e-12)


def numbered(boxes, numbers):
    names = tuple(map(str, numbers))
    return replace(boxes, class_names=names, class_ids=names)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (COCO_IDS, range(80)),
        (range(80), COCO_IDS),
        (range(80), range(1, 81)),
        (COCO_IDS, range(1, 81)),
    ],
)
def test_another_numbering_of_the_classes_is_refused(fitted, given, monkeypatch):
    monkeypatch.setattr(network, "_MOST_STEPS", 2)
    truth, found = (numbered(boxes, fitted) for boxes in simulate(100, 80))
    rescorer = fit_rescorer(truth, found)

    rescorer.apply(found)
    for other in (numbered(found, given), replace(numbered(found, given), class_ids=None)):
        with pytest.raises(InputError, match="number its classes differently"):
            rescorer.apply(other)


def test_a_rescorer_remembers_its_class_map(tmp_path):
    truth, found = scene()
    label = np.where((found.label == 0) & (found.image % 2 == 0), 3, found.label)
    split = replace(found, label=label, class_names=("mug", "plate", "chair", "glass"))
    fit_rescorer(truth, split, class_map={"mug": "cup", "glass": "cup"}).save(tmp_path / "r")

    scores = Rescorer.load(tmp_path / "r").apply(split)

    np.testing.assert_allclose(scores, fit_rescorer(truth, found).apply(found))


def test_too_few_images_are_refused():
    with pytest.raises(InputError, match="at least 3"):
        validate_rescorer(*simulate(2))


def test_the_commands_fit_and_apply_and_overwrite_no_input(cli, tmp_path):
    truth, found, model, out = (tmp_path / name for name in ("t.csv", "d.csv", "r", "o.csv"))
    for path, boxes in zip((truth, found), scene(), strict=True):
        write_boxes(boxes, path)
    assert "is an input" in cli("rescore", "fit", truth, found, truth).err
    assert any(
        c["rescored"] for c in cli("rescore", "fit", truth, found, model, "--json").json["classes"]
    )
    for target in (found, model):
        assert "is an input" in cli("rescore", "apply", model, found, target).err
    assert cli("rescore", "apply", model, found, out, "--json").json["changed"] > 0
    before, after = (
        cli("bound", truth, p, "--json", "--permutations", 0).json for p in (found, out)
    )
    assert after["map"] > before["map"]


def test_validation_writes_the_detections_that_it_scored_and_a_page(cli, tmp_path):
    truth, found, out = tmp_path / "t.csv", tmp_path / "d.csv", tmp_path / "out"
    for path, boxes in zip((truth, found), scene(400), strict=True):
        write_boxes(replace(boxes, class_names=("<b>cup", "plate", "chair")), path)

    printed = cli("rescore", "validate", truth, found, "--rule", "coco", "--out", out).out

    before, after = (
        average_precision(truth, p, rule="coco") for p in (found, out / "rescored.csv")
    )
    assert after.map_50_95 > before.map_50_95
    assert f"0.50:0.95: {before.map_50_95:.2f} before, {after.map_50_95:.2f} after" in printed
    page = (out / "index.html").read_text("utf-8")
    assert page.count("<svg") == 16 and "&lt;b&gt;cup" in page and "<b>" not in page
    again = cli("rescore", "validate", truth, out / "rescored.csv", "--out", out)
    assert "is an input" in again.err


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_still_gives_the_scores_that_it_gave(version, tmp_path):
    Rescorer.load(FIXTURES / f"rescorer-v{version}.npz").save(tmp_path / "again")
    scores = Rescorer.load(tmp_path / "again").apply(FIXTURES / "detections.csv")
    expected = np.loadtxt(FIXTURES / f"rescored-v{version}.txt")
    np.testing.assert_allclose(scores, expected, rtol=1e-4)
    assert not np.allclose(expected, read_detections(FIXTURES / "detections.csv").scores, rtol=0.01)


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    meta, arrays = archive.load(FIXTURES / "rescorer-v2.npz", "rescorer")
    archive.save(tmp_path / "new", "rescorer", meta | {"format_version": 3}, arrays)
    with pytest.raises(InputError, match="Upgrade visctx"):
        Rescorer.load(tmp_path / "new")
    archive.save(tmp_path / "bad", "rescorer", meta, arrays | {"slope": np.ones(1)})
    with pytest.raises(InputError, match=r"is damaged \(slope"):
        Rescorer.load(tmp_path / "bad")
