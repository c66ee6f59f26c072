"""No command replaces a file that visctx did not write, and each can run again onto its output."""

import shutil

import numpy as np
import pytest

import visctx
from tests.images import save, texture
from visctx.bounds import write_boxes

GIST = "--features", "gist64"
FILES = {
    "model": lambda job, out: ("train", job.dataset, out, *GIST),
    "f.csv": lambda job, out: ("extract", job.dataset, *GIST, "--out", out),
    "f.npz": lambda job, out: ("extract", job.dataset, *GIST, "--out", out),
    "sheet.png": lambda job, out: ("dataset", "show", job.dataset, "--out", out),
    "sheet.jpg": lambda job, out: ("dataset", "show", job.dataset, "--out", out),
}
FOLDERS = {
    "import": lambda job, out: ("dataset", "import", job.root / "objects.csv", out),
    "render": lambda job, out: ("dataset", "render", out, "--classes", 2, "--views", 1),
    "evaluate": lambda job, out: ("evaluate", job.model, job.dataset, "--out", out),
    "export": lambda job, out: ("export", job.model, "--out", out),
    "predict": lambda job, out: (
        *("predict", job.model, job.root / "images/s0.png", "--crops", "--out", out),
    ),
    "experiment": lambda job, out: ("experiment", "window", job.dataset, *GIST, "--out", out),
}


def users_file(path):
    if path.suffix in (".png", ".jpg"):
        save(path, texture(0, 400))  # as wide as a sheet of three classes
    elif path.suffix == ".npz":
        np.savez(path, features=np.ones(3))
    else:
        path.write_text("file,label\na.png,cat_1\n")
    return path.read_bytes()


@pytest.mark.parametrize("name", FILES)
def test_a_users_file_is_replaced_only_by_force(job, cli, tmp_path, name):
    out = tmp_path / name
    content, command = users_file(out), FILES[name](job, out)

    refused = cli(*command)

    assert refused.status == 1 and "--force" in refused.err and out.read_bytes() == content
    assert cli(*command, "--force").status == 0 and out.read_bytes() != content
    assert cli(*command, "--seed", 1).status == 0


@pytest.mark.parametrize("beside", ["f.visctx.json", "f.dictionary"])
def test_the_files_beside_the_features_are_guarded_too(job, cli, tmp_path, beside):
    content = users_file(tmp_path / beside)

    refused = cli("extract", job.dataset, "--patches", 8, "--out", tmp_path / "f.csv")

    assert beside in refused.err and (tmp_path / beside).read_bytes() == content


@pytest.mark.parametrize("name", FOLDERS)
def test_a_users_folder_is_written_into_only_by_force(job, cli, tmp_path, name):
    (out := tmp_path / "out").mkdir()
    content, command = users_file(out / "mine.libsvm"), FOLDERS[name](job, out)

    refused = cli(*command)

    assert refused.status == 1 and "--force" in refused.err and len(list(out.iterdir())) == 1
    assert cli(*command, "--force").status == cli(*command).status == 0
    assert (out / "mine.libsvm").read_bytes() == content


def test_force_never_replaces_an_input(job, cli):
    manifest = job.dataset / "manifest.csv"

    assert "is an input" in cli("extract", job.dataset, "--out", manifest, "--force").err


def test_pythons_writers_replace_their_path(job, tmp_path):
    users_file(tmp_path / "model")

    visctx.Model.load(job.model).save(tmp_path / "model")

    assert (tmp_path / "model").read_bytes() == job.model.read_bytes()


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """A folder with ground truth, two runs of a detector, and a rescorer. Read only."""
    folder = tmp_path_factory.mktemp("detector")
    truth, detections = visctx.simulate(images=100, objects=2, strays=4, planted=1)
    write_boxes(truth, folder / "truth.csv")
    write_boxes(detections, folder / "first.csv")
    write_boxes(visctx.simulate(images=50, seed=1)[1], folder / "second.csv")
    visctx.fit_rescorer(truth, detections).save(folder / "rescorer")
    return folder


@pytest.mark.parametrize("name", ["truth.csv", "first.csv", "second.csv"])
def test_rescored_detections_replace_no_other_boxes(detector, cli, tmp_path, name):
    (out := tmp_path / name).write_bytes(content := (detector / name).read_bytes())
    command = "rescore", "apply", detector / "rescorer", detector / "first.csv", out

    refused = cli(*command)

    assert refused.status == 1 and "--force" in refused.err and out.read_bytes() == content
    assert cli(*command, "--force").status == 0 and out.read_bytes() != content


def test_rescoring_runs_again_onto_its_own_output(detector, cli, tmp_path):
    def apply(run):
        return cli("rescore", "apply", detector / "rescorer", detector / run, out).status

    out = tmp_path / "out.csv"
    assert apply("first.csv") == apply("second.csv") == 0
    shutil.rmtree(tmp_path / "cache")  # as after an earlier release, which kept no receipts
    assert apply("first.csv") == 1 and apply("second.csv") == 0


def test_a_rescorer_and_a_bound_report_are_guarded(detector, cli, tmp_path):
    inputs, content = (detector / "truth.csv", detector / "first.csv"), users_file(tmp_path / "a")
    bound = "bound", *inputs, "--permutations", 0, "--out", tmp_path

    for command in (bound, ("rescore", "fit", *inputs, tmp_path / "a")):
        assert "--force" in cli(*command).err and (tmp_path / "a").read_bytes() == content
        assert cli(*command, "--force").status == cli(*command).status == 0


def test_features_that_the_user_has_added_a_column_to_are_theirs(job, cli, tmp_path):
    command = FILES["f.csv"](job, out := tmp_path / "f.csv")
    assert cli(*command).status == 0
    out.write_text(out.read_text().replace("file,", "file,my_note,", 1))

    assert "--force" in cli(*command).err
