import json
import os
import tarfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import visctx
from tests.images import scenes, write_manifest
from visctx.backend import compiling
from visctx.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VISCTX_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def no_kernel_fell_back():
    """A kernel that fails to compile runs as Python, and would pass every test unnoticed."""
    yield
    assert not compiling._reported


@pytest.fixture(scope="session")
def test_data():
    """The folder named by VISCTX_TEST_DATA, which holds `data/` and `golden/`."""
    folder = os.environ.get("VISCTX_TEST_DATA")
    if not folder:
        pytest.skip("VISCTX_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def real_data(test_data, tmp_path_factory):
    """Unpack a public data set once and return its folder: `real_data("vhr10")`."""
    scratch = tmp_path_factory.mktemp("data")

    def unpack(name):
        if not (scratch / name).exists():
            with tarfile.open(next(test_data.glob(f"data/*/{name}.tar*"))) as archive:
                archive.extractall(scratch, filter="data")
        return scratch / name

    return unpack


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run `visctx ARGUMENTS...` in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """Annotated images, their dataset and a small model of the paper's kind. Read only."""
    root = tmp_path_factory.mktemp("job")
    rows = scenes(root / "images", 15)
    dataset = visctx.import_dataset(write_manifest(root / "objects.csv", rows), root / "set")
    model = visctx.train(dataset, preset="paper", patches=16, engine=visctx.Engine(cache=None))
    model.save(root / "model")
    return SimpleNamespace(root=root, rows=rows, dataset=root / "set", model=root / "model")
