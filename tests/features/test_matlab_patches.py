import numpy as np
import pytest
from scipy.io import savemat

import visctx
from tests.images import class_folders, texture

PATCHES = [np.random.default_rng(m).random((3, 4, m, m), np.float32) for m in (2, 6)]


def write_patches(path, patches=PATCHES, **other):
    """Write value by value in MATLAB's order: the row fastest, then the column, then the angle."""
    cells = np.empty((1, len(patches)), object)
    for k, own in enumerate(patches):
        side = range(own.shape[-1])
        cells[0, k] = np.array([own[:, a, y, x] for a in range(4) for x in side for y in side])
    sizes = np.array([(*own.shape[2:], 4, len(own)) for own in patches]).T
    savemat(path, {"patches": cells, "patchSizes": sizes, **other})
    return path


def test_hmax_reads_the_file_as_its_arrays(tmp_path):
    images, file = [texture(0)], write_patches(tmp_path / "patches.mat")

    found = visctx.Hmax(file).transform(images)

    np.testing.assert_array_equal(found, visctx.Hmax(PATCHES).transform(images))


def test_changing_one_extractors_patches_leaves_the_files_alone(tmp_path):
    file = write_patches(tmp_path / "patches.mat")

    visctx.Hmax(file).fit([]).patches_[0][:] = 0

    np.testing.assert_array_equal(visctx.Hmax(file).fit([]).patches_[0], PATCHES[0])


def test_extract_takes_it_as_a_dictionary(cli, tmp_path):
    folder, file = class_folders(tmp_path / "in", 1), write_patches(tmp_path / "Patches.MAT")

    result = cli(
        "extract", folder, "--dictionary", file, "--out", tmp_path / "f.npz", "--json"
    ).json

    expected = visctx.extract(folder, features=[(visctx.Hmax(PATCHES), 256), "gist512"]).values
    assert result["features"] == ["hmax256", "gist512"]
    np.testing.assert_array_equal(np.load(tmp_path / "f.npz")["features"], expected)


def test_the_cache_knows_a_file_by_its_content(tmp_path):
    folder, file = class_folders(tmp_path / "in", 1), tmp_path / "patches.mat"

    def width(patches):
        hmax = visctx.Hmax(str(write_patches(file, patches)))
        return visctx.extract(folder, features=[(hmax, 128)]).values.shape[1]

    assert (width(PATCHES), width(PATCHES[:1])) == (6, 3)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "is not a file"),
        (lambda path: path.write_text("text"), "-v7"),
        (lambda path: savemat(path, {"cPatches": [1]}), "holds cPatches"),
        (lambda path: write_patches(path, patchSizes=np.ones((4, 2))), "does not fit patchSizes"),
    ],
)
def test_another_file_gets_a_message(write, cause, tmp_path):
    write(tmp_path / "p.mat")

    with pytest.raises(visctx.InputError, match=rf"p\.mat.*{cause}"):
        visctx.Hmax(tmp_path / "p.mat").transform([texture(0)])
