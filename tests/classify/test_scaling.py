import numpy as np
import pytest

import visctx
from visctx.classify.scaling import block_scaling


def test_block_scaling_keeps_proportions_and_gives_unit_variance():
    block = np.random.default_rng(0).normal(5, [1, 10, 0.001], (200, 3)).astype(np.float32)

    scaled = block_scaling(block)([block])

    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(
        scaled.std(axis=0), block.std(axis=0) / np.linalg.norm(block.std(axis=0)), rtol=1e-3
    )


def test_a_constant_block_is_ignored():
    block = np.full((9, 4), 0.1, np.float32)

    assert not block_scaling(block)([block + 1]).any()


def test_each_preset_has_its_default_and_a_stored_model_keeps_its_own(job, tmp_path):
    def trained(**settings):
        visctx.train(job.dataset, features="gist64,hog64", **settings).save(tmp_path / "model")
        model = visctx.Model.load(tmp_path / "model")
        return model.settings, len(set(model.classifier.blocks[0].scaling.gain))

    assert trained(preset="paper")[1] == 2 < trained(preset="paper", scaling="value")[1]
    assert set(trained(scaling="block")[0]["scalings"].values()) == {"block"}
    assert trained()[0]["scaling"] is None
    with pytest.raises(visctx.InputError, match="block or value"):
        trained(scaling="unit")
