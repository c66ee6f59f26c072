from types import SimpleNamespace

import pytest

import visctx
from tests.images import scenes, write_manifest


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """Annotated photographs, their dataset and a small model of the paper's kind. Read only."""
    root = tmp_path_factory.mktemp("job")
    rows = scenes(root / "images", 15)
    dataset = visctx.import_dataset(write_manifest(root / "objects.csv", rows), root / "set")
    model = visctx.train(dataset, preset="paper", patches=16, engine=visctx.Engine(cache=None))
    model.save(root / "model")
    return SimpleNamespace(root=root, rows=rows, dataset=root / "set", model=root / "model")
