"""Pretrained networks as extractors, and what is refused."""

import json
import subprocess
import sys

import numpy as np
import pytest

import visctx
from tests.images import picture, texture
from tests.networks import needs_deep, tiny_network
from visctx import InputError
from visctx.features.network import open_network
from visctx.formats.network_files import network_folder


def test_the_core_never_imports_pytorch(job, tmp_path):
    code = "import sys, visctx; visctx.train(sys.argv[1], features='gist64'); print(*sys.modules)"

    modules = subprocess.check_output([sys.executable, "-c", code, job.dataset], text=True).split()

    assert "sklearn" in modules and not {"torch", "transformers"} & set(modules)


def test_a_missing_extra_is_named(cli, job, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)

    refused = cli("train", job.dataset, tmp_path / "model", "--preset", "deep")

    assert refused.status == 1 and refused.err.count("\n") == 1 and "'deep' extra" in refused.err


@needs_deep
@pytest.mark.parametrize(
    ("kind", "stride"), [("vit", 16), ("registers", 16), ("resnet", 32), ("swin", 8)]
)
def test_patches_lie_where_their_pixels_do(kind, stride, tmp_path):
    network = open_network(str(tiny_network(tmp_path, kind)), "cpu", "float32")
    image = np.zeros((8 * stride, 9 * stride, 3), np.uint8)
    marked = image.copy()
    marked[stride : 2 * stride, 7 * stride : 8 * stride] = texture(0, stride)

    plain, changed = network.encode([image, marked])

    assert network.stride == stride and plain.patches.shape == (8, 9, 32)
    difference = np.linalg.norm(changed.patches - plain.patches, axis=2)
    row, column = np.unravel_index(difference.argmax(), difference.shape)
    assert row in (1, 2) and column in (7, 8) if kind == "resnet" else (row, column) == (1, 7)


@needs_deep
def test_dinov2_gives_the_class_token_that_transformers_gives():
    import torch
    from transformers import AutoModel

    image, threads = texture(0, 224), torch.get_num_threads()
    pixels = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        batch = torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]
        expected = (
            AutoModel.from_pretrained(network_folder("facebook/dinov2-small"))(batch)
            .pooler_output[0]
            .numpy()
        )

    exact = visctx.Backbone(precision="float32").transform([image, picture("bar", 0)[..., 0]])[0]
    fast = visctx.Backbone().transform([image])[0]

    np.testing.assert_allclose(exact, expected, atol=1e-3)
    assert np.corrcoef(fast, expected)[0, 1] > 0.99
    assert torch.get_num_threads() == threads


def change_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


@needs_deep
def test_code_and_pickles_in_a_folder_never_run(tmp_path):
    remote, pickled = tiny_network(tmp_path / "remote"), tiny_network(tmp_path / "pickled")
    (remote / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    change_config(remote, model_type="own", auto_map={"AutoConfig": "own.C", "AutoModel": "own.M"})
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")

    for folder, cause in ((remote, "custom code"), (pickled, "are a pickle")):
        with pytest.raises(InputError, match=cause):
            visctx.Backbone(folder).transform([texture(0)])

    assert not (tmp_path / "ran").exists()


@needs_deep
def test_a_folder_that_holds_no_whole_image_network_is_refused(tmp_path):
    change_config(tiny_network(tmp_path / "deeper"), num_hidden_layers=2)
    (tiny_network(tmp_path / "cut") / "model.safetensors").write_bytes(b"half")
    tiny_network(tmp_path / "text", "text")
    tiny_network(tmp_path / "masking", "masking")
    change_config(tiny_network(tmp_path / "shallower"), num_hidden_layers=0)
    causes = {
        "deeper": "lacks the weights",
        "cut": "is damaged",
        "text": "cannot serve as a backbone",
        "": "has no config.json",
        "absent": "does not exist",
        "shallower": "has no place for",
        "masking": "other patches each time",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            visctx.Backbone(tmp_path / name).transform([texture(0)])


@needs_deep
def test_an_unknown_name_and_no_network_each_get_their_message(monkeypatch):
    import huggingface_hub
    from huggingface_hub import constants

    def not_found(name, **options):
        error = OSError("404")
        error.response = type("Reply", (), {"status_code": 404})
        raise error

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="not on this machine, and could not be fetched"):
        visctx.Backbone("nobody/nothing").fit()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", not_found)
    with pytest.raises(InputError, match="has no such public model"):
        visctx.Backbone("nobody/nothing").fit()
