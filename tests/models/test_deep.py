"""The preset `deep`, on DINOv2-small where its answers matter, else on small random networks."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import visctx
from tests.images import SHAPES, picture, save, texture
from tests.networks import needs_deep, tiny_network
from visctx import InputError

STORED = Path(__file__).parent / "version1"
NO_CACHE = visctx.Engine(cache=None)


@pytest.fixture(scope="module")
def model(job):
    return visctx.train(job.dataset, preset="deep", engine=NO_CACHE)


@needs_deep
def test_evaluation_gives_the_accuracy_and_what_context_gave(model, job, cli, tmp_path):
    model.save(tmp_path / "model", thumbnails=False)

    result = cli(
        "evaluate", tmp_path / "model", job.dataset, "--out", tmp_path / "r", "--json"
    ).json

    assert result["mean_class_accuracy"] == 100 and (tmp_path / "model").stat().st_size < 100_000
    for gain in (result["context_gain"], model.to_dict()["context_gain"]):
        assert gain["value"] == pytest.approx(gain["with_context"] - gain["object_alone"])
        assert {row["size"] for row in gain["by_size"]} == {"medium"}
    assert "What context gave" in (tmp_path / "r/index.html").read_text()
    assert "cannot be exported" in cli("export", tmp_path / "model", "--out", tmp_path / "e").err


@needs_deep
def test_a_prediction_does_not_depend_on_its_batch(model, job):
    images = [visctx.read_image(job.root / "images" / f"s{k}.png") for k in (0, 0, 0, 1)]
    boxes = [job.rows[0][2], (5, 5, 15, 12), (50, 90, 62, 99), job.rows[3][2]]

    together = model(images, boxes)

    alone = [model([image], [box])[0] for image, box in zip(images, boxes, strict=True)]
    np.testing.assert_allclose(together, alone, atol=2e-3)


@needs_deep
def test_the_context_that_tells_identical_objects_apart_is_a_gain(tmp_path):
    lines = ["image,label,xmin,ymin,xmax,ymax"]
    for k in range(60):
        image = texture(k, 288) // 4 + np.uint8([(150, 0, 0), (0, 0, 150)][k % 2])
        image[64:224, 64:224] = texture(100 + k, 160)
        save(tmp_path / f"{k}.png", image)
        lines.append(f"{k}.png,{'ab'[k % 2]},128,128,160,160")
    (tmp_path / "objects.csv").write_text("\n".join(lines))
    dataset = visctx.import_dataset(tmp_path / "objects.csv", tmp_path / "set")
    # Windows keep the object's block blind to the surround, which attention would not.
    network, features = tiny_network(tmp_path / "network"), "backbone200,backbone1600"

    trained = visctx.train(dataset, preset="deep", features=features, backbone=network)

    gain = trained.to_dict()["context_gain"]
    assert gain["low"] > 20 and gain["with_context"] > 95


@needs_deep
@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_whole_images_with_another_backbone(kind, tmp_path):
    images = [picture(shape, k) for k in range(8) for shape in SHAPES]
    network = tiny_network(tmp_path / "network", kind)

    fitted = visctx.ContextClassifier("deep", backbone=network).fit(images[:18], SHAPES * 6)
    fitted.save(tmp_path / "model")

    loaded = visctx.ContextClassifier.load(tmp_path / "model")
    assert loaded.score(images[18:], SHAPES * 2) > 0.8
    np.testing.assert_array_equal(loaded.predict_proba(images), fitted.predict_proba(images))
    assert clone(loaded).backbone == str(network) and loaded.model_.settings["context_gain"] is None


@needs_deep
def test_a_model_follows_its_weights_and_refuses_others(job, cli, tmp_path):
    network, file = tiny_network(tmp_path / "network"), tmp_path / "model"
    train = "train", job.dataset, file, "--preset", "deep", "--backbone", network, "--json"
    first_hash = cli(*train).json["backbone_hash"]
    expected = cli("evaluate", file, job.dataset, "--json").json["matrix"]
    shutil.copytree(network, tmp_path / "moved")

    tiny_network(network, seed=1)

    assert "other weights" in cli("evaluate", file, job.dataset).err  # though its rows are cached
    moved = cli("evaluate", file, job.dataset, "--backbone", tmp_path / "moved", "--json")
    assert moved.json["matrix"] == expected
    before = visctx.extract(job.dataset, dictionary=file, backbone=tmp_path / "moved").values
    assert cli(*train).json["backbone_hash"] != first_hash
    assert not np.allclose(visctx.extract(job.dataset, dictionary=file).values, before)


@needs_deep
def test_a_backbone_serves_in_experiments_and_on_a_cluster(cli, job, tmp_path):
    distributed = pytest.importorskip("distributed")
    network = tiny_network(tmp_path / "network")
    toys = visctx.render_dataset(tmp_path / "toys", classes=2, items=4, backgrounds=4, views=1)
    run = "experiment", "window", toys.folder, "--backbone", network, "--out", tmp_path / "out"

    assert "backbone256+backbone512" in {
        row["features"] for row in cli(*run, "--json").json["results"]
    }
    assert "compare windows" in cli(*run, "--features", "pooled280").err

    options = {"features": "pooled280,backbone256", "backbone": network}
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        engine = visctx.Engine(cache=None, scheduler=cluster.scheduler_address)
        remote = visctx.extract(job.dataset, **options, engine=engine).values
    np.testing.assert_allclose(remote, visctx.extract(job.dataset, **options).values, atol=0.02)


@needs_deep
def test_explanations_show_the_views_of_the_network(model, job, cli, tmp_path):
    model.save(tmp_path / "model")
    image, options = job.root / "images/s0.png", ("--attend", 1, "--object-size", 12, "--explain")

    assert cli("predict", tmp_path / "model", image, *options, "--out", tmp_path / "o").status == 0
    assert (tmp_path / "o/001-s0-why-1.png").exists()


@needs_deep
@pytest.mark.parametrize(
    ("file", "tolerance"),
    [(STORED / "dinov2", 1e-3), (STORED.with_name("version2") / "deep", 0.03)],
)
def test_stored_models_on_dinov2_give_their_probabilities(file, tolerance):
    """The first is of the plug-in of 0.2.0. The second runs in bfloat16 on some machines."""
    result = visctx.evaluate(f"{file}-model", STORED / "dataset")

    expected = json.loads(Path(f"{file}-expected.json").read_text())
    np.testing.assert_allclose(result.probabilities, expected, atol=tolerance)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backbone": "any/name"}, "has no use for one"),
        ({"preset": "deep", "scaling": "value"}, "always scales by blocks"),
        ({"preset": "deep", "features": "pooled280,gist256"}, "one pooled feature"),
    ],
)
def test_options_that_would_be_ignored_are_refused(job, options, cause):
    with pytest.raises(InputError, match=cause):
        visctx.train(job.dataset, **options)


def test_tuned_suggests_deep_only_where_it_does_poorly(caplog):
    caplog.set_level(logging.INFO, "visctx")
    tuned = visctx.ContextClassifier(features="gist64")

    tuned.fit([picture(shape, k) for k in range(8) for shape in SHAPES], SHAPES * 8)
    assert "--preset deep" not in caplog.text
    tuned.fit([texture(k) for k in range(24)], SHAPES * 8)
    assert "--preset deep" in caplog.text
