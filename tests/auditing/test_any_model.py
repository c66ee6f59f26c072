"""Each kind of model that can be audited, and how its classes are matched."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import visctx
from tests.auditing.planted import CLASSES, OBJECTS, reads_object
from tests.networks import needs_deep, tiny_network
from visctx import InputError
from visctx.models.class_matching import match_classes
from visctx.models.hub_models import scores_over

QUICK = {"sample": 9, "sweep_sample": 0}


def accuracies(model, dataset, **options):
    summary = visctx.audit(model, dataset, **QUICK, **options).to_dict()
    return [round(row["accuracy"]) for row in summary["conditions"]]


def test_classes_are_matched_by_any_of_their_names_or_mapped_many_to_one():
    known = ["tusker", "African elephant, Loxodonta africana", "Zebra", "water ox, buffalo", "jeep"]
    class_map = {"tusker": "elephant", "african elephant": "Elephant"}

    match = match_classes(known, ["buffalo", "elephant", "rhino", "zebra"], class_map)

    assert match.columns == {"buffalo": [3], "elephant": [0, 1], "zebra": [2]}
    assert (match.unmatched_in_dataset, match.unmatched_in_model) == (["rhino"], ["jeep"])
    assert match.scores(np.array([[1, 4, 2, 3, 9]])).tolist() == [[3, 4, 2]]
    with pytest.raises(InputError, match=r"no class 'tuskr' to map\. It has tusker"):
        match_classes(known, ["elephant", "zebra"], {"tuskr": "elephant"})


def test_an_unmatched_class_is_named_and_never_wrong(planted):
    def with_a_loud_stranger(images, boxes):
        return np.array(reads_object(images, boxes)) + np.array([0, 0, 999])

    result = visctx.audit(with_a_loud_stranger, planted, classes=["red", "green", "cat"], **QUICK)

    summary = result.to_dict()
    assert summary["conditions"][0]["accuracy"] == 100 and summary["chance"] == 50
    assert (summary["unmatched_classes"], summary["unmatched_model_classes"]) == (["blue"], ["cat"])


@pytest.mark.parametrize(("score", "cause"), [([1, 2], "shape"), ([1, 2, np.nan], "NaN")])
def test_bad_scores_stop_the_run(planted, score, cause):
    with pytest.raises(InputError, match=cause):
        visctx.audit(lambda images, boxes: [score] * len(images), planted, classes=CLASSES)


def test_a_detection_must_lie_over_the_object_and_none_is_a_miss(planted):
    found = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [5, 0, 15, 10], [0, 0, 10, 9]], float)
    scores, labels = np.array([0.4, 0.6, 0.9, 0.3]), np.array([0, 0, 1, 2])

    assert scores_over(found[0], found, scores, labels, classes=3).tolist() == [0.6, -np.inf, 0.3]

    def detects_nothing(images, boxes):
        return np.full((len(images), 3), -np.inf)

    assert accuracies(detects_nothing, planted, classes=CLASSES) == [0] * 5


def test_an_estimator_sees_a_window_or_the_whole_image(planted):
    median = FunctionTransformer(lambda images: [np.median(own, axis=(0, 1)) for own in images])
    examples = [np.full((4, 4, 3), colour) for colour in OBJECTS]
    estimator = make_pipeline(median, LogisticRegression()).fit(examples, CLASSES)
    mean = FunctionTransformer(lambda images: [own.mean(axis=(0, 1)) for own in images])
    by_mean = make_pipeline(mean, estimator[-1])

    assert accuracies(estimator, planted, window="image") == [100, 33, 100, 100, 0]
    assert accuracies(by_mean, planted, window=1)[3:] == [100, 100]


def test_a_visctx_model_is_not_audited_on_its_training_rows(planted):
    model = visctx.train(planted, preset="paper", features="colour256", split="all")

    with pytest.raises(InputError, match="training rows"):
        visctx.audit(model, planted)
    with pytest.raises(InputError, match="needs no --window"):
        visctx.audit(model, planted, window=2)


def test_a_model_of_whole_images_gets_windows(planted):
    examples = [np.full((64, 64, 3), colour, np.uint8) | k for k in (0, 1) for colour in OBJECTS]
    classifier = visctx.ContextClassifier("paper", features="colour64").fit(examples, CLASSES * 2)

    summary = visctx.audit(classifier, planted, window=1, **QUICK).to_dict()

    assert summary["conditions"][1]["accuracy"] == 100 and summary["model"]["window"] == 1


@needs_deep
def test_a_torch_module_is_run_without_dropout_and_left_as_it_was(planted):
    import torch

    module = torch.nn.Sequential(
        torch.nn.Dropout(1), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()
    )

    def transform(image):
        return torch.tensor(np.array(image)).permute(2, 0, 1).float()

    found = accuracies(module, planted, classes=CLASSES, transform=transform, window=1)

    assert found[:2] == found[3:] == [100, 100] and module.training


@needs_deep
@pytest.mark.parametrize(
    ("kind", "processor"), [("vit", "ViTImageProcessor"), ("detector", "YolosImageProcessor")]
)
def test_a_classifier_or_a_detector_of_transformers(cli, planted, tmp_path, kind, processor):
    folder = tiny_network(tmp_path / "network", kind)
    size = (
        '{"height": 224, "width": 224}'
        if kind == "vit"
        else '{"shortest_edge": 64, "longest_edge": 96}'
    )
    (folder / "preprocessor_config.json").write_text(
        f'{{"image_processor_type": "{processor}", "size": {size}}}'
    )
    command = "audit", folder, planted.folder, "--sample", 4, "--sweep-sample", 0

    assert "--class-map" in cli(*command).err
    summary = cli(*command, "--class-map", "LABEL_0=red,LABEL_1=blue", "--json").json

    assert summary["unmatched_classes"] == ["green"] and summary["rows"] == 4
    assert summary["model"].get("detector", False) == (kind == "detector")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("absent.model", "does not exist"),
        ("absent_module:f", "cannot be imported"),
        ("tests.auditing.planted:absent", "nothing named absent"),
        ("tests.images:texture", "Give --classes"),
    ],
)
def test_a_model_that_cannot_be_found_gets_one_message(cli, planted, model, cause):
    outcome = cli("audit", model, planted.folder)

    assert outcome.status == 1 and cause in outcome.err and outcome.err.count("\n") == 1
