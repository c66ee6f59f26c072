"""Compiled kernels: where they are stored, when they are compiled again, and their fallbacks."""

import ast
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import visctx
from visctx.backend import Backend, compiling, sources
from visctx.backend.cpu import CpuBackend, distances, gabor, oriented, pyramid

PACKAGE = Path(visctx.__file__).parent
IMAGE = np.random.default_rng(0).integers(256, size=(80, 90, 3), dtype=np.uint8)
PROBE = """
from visctx.backend.compiling import kernel
from visctx.middle import (
    FACTOR,
)

@kernel
def scaled(x):
    return FACTOR * x
"""


class Install:
    """A copy of the backend, with a kernel whose constant comes from two imports away."""

    def __init__(self, folder):
        self.folder, self.package = folder, folder / "visctx"
        shutil.copytree(PACKAGE / "backend", self.package / "backend", ignore=self._ignored)
        for name in ("__init__.py", "errors.py"):
            shutil.copy(PACKAGE / name, self.package)
        (self.package / "probe.py").write_text(PROBE)
        (self.package / "middle.py").write_text("from visctx.constants import FACTOR\n")
        self.set_factor(2)
        (folder / "tmp").mkdir()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
        self.environment = inherited | {
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            "PYTHONPATH": str(folder),
        }

    @staticmethod
    def _ignored(folder, names):
        return ["__pycache__", "cpu", "cuda"]

    def set_factor(self, factor):
        (self.package / "constants.py").write_text(f"FACTOR = {factor}\n")

    def run(self, before="", **environment):
        """Return the kernel's value at 10, and whether it had to be compiled."""
        code = (
            f"import logging; logging.basicConfig(level='INFO')\n{before}\n"
            "from visctx.probe import scaled; print(scaled(10))"
        )
        done = subprocess.run(
            [sys.executable, "-B", "-c", code],
            env=self.environment | environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        self.notices = done.stderr
        return int(done.stdout), "Compiling" in done.stderr


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


@pytest.fixture
def failures(monkeypatch):
    """Let a test provoke warnings, without marking the kernels as failed for the other tests."""
    monkeypatch.setattr(compiling, "_reported", set())


def test_an_edit_to_an_imported_file_or_a_damaged_entry_compiles_the_kernel_again(install):
    assert [install.run(), install.run()] == [(20, True), (20, False)]

    (stored,) = install.package.rglob("*.nbc")
    stored.write_bytes(stored.read_bytes()[:-40] + bytes(40))
    assert install.run() == (20, True)

    install.set_factor(3)
    assert install.run() == (30, True)


def test_a_process_that_outlives_an_upgrade_does_not_store_its_old_code_as_new(install):
    upgrade = (
        "import time, visctx.backend, visctx.constants as old; time.sleep(0.05)\n"
        "with open(old.__file__, 'w') as file: file.write('FACTOR = 3')"
    )

    assert install.run(before=upgrade) == (20, True)
    assert install.run() == (30, True)


def test_each_processor_has_its_own_file_and_there_is_no_index_to_race_for(install):
    other = {"NUMBA_CPU_NAME": "generic"}

    assert [install.run(), install.run(**other)] == [(20, True), (20, True)]
    assert [install.run(), install.run(**other)] == [(20, False), (20, False)]
    assert [path.suffix for path in (install.package / "__pycache__").iterdir()] == [".nbc"] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="sets the home and temporary folders")
def test_a_read_only_install_and_home_still_keep_their_kernels(install):
    # A file in a folder's place stops even root from writing there.
    (install.package / "__pycache__").touch()
    assert install.run() == (20, True) and list((install.folder / "home").rglob("*.nbc"))

    shutil.rmtree(install.folder / "home")
    (install.folder / "home").touch()
    assert [install.run(), install.run()] == [(20, True), (20, False)]

    (temporary,) = (install.folder / "tmp").iterdir()
    temporary.chmod(0o777)  # other users could now put code there
    assert install.run() == (20, True) and "cannot be stored" in install.notices


def test_a_kernel_compiles_if_the_private_parts_that_store_it_are_gone(install):
    assert install.run(before="import numba.core.caching as c; del c.NullCache") == (20, True)
    assert "cannot be stored" in install.notices


def test_the_dependencies_are_the_imports_that_python_parses():
    for path in PACKAGE.rglob("*.py"):
        named = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import, which is not followed"
                named |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Import):
                named |= {alias.name for alias in node.names}
        stems = [PACKAGE.parent.joinpath(*name.split(".")) for name in named]
        files = {file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py")}

        found = set(sources.dependencies(path))

        assert {file for file in files if PACKAGE in file.parents and file.exists()} <= found


def test_every_kernel_is_compiled_by_the_one_module():
    own = re.compile(r"\b(n?jit|vectorize|guvectorize|cfunc)\(|@(numba\.)?n?jit|cache=True.*nogil")
    paths = [path for path in PACKAGE.rglob("*.py") if own.search(path.read_text("utf-8"))]

    assert [path.relative_to(PACKAGE).as_posix() for path in paths] == ["backend/compiling.py"]


def test_a_kernel_that_does_not_compile_runs_in_python_with_one_warning(failures, caplog):
    @compiling.kernel
    def ratios(values):
        return np.array(sorted({value / values[0] for value in values}, key=str))

    with np.errstate(all="raise"):
        results = [ratios(np.array([0.0, 2.0])) for _ in range(2)]

    np.testing.assert_array_equal(results, [[np.inf, np.nan]] * 2)
    assert len([r for r in caplog.records if r.levelno == logging.WARNING]) == 1
    assert "plain Python" in caplog.text


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (gabor, "pooled_correlation"),
        (distances, "min_distances"),
        (oriented, "oriented_cell_means"),
        *(
            (pyramid, name)
            for name in ("reduce", "opponent_levels", "centre_surround", "cell_means")
        ),
    ],
)
def test_the_plain_form_takes_over_from_a_tuned_kernel(module, name, failures, monkeypatch, caplog):
    def features(device):
        patches = [np.full((3, 4, 4, 4), 0.1)]
        hmax = visctx.Hmax(patches, filter_sizes=(7, 9), device=device)
        return np.hstack([hmax.transform([IMAGE]), visctx.Gist(device=device).transform([IMAGE])])

    monkeypatch.setattr(module, name, compiling.tuned(lambda *arguments: sys.modules))

    np.testing.assert_allclose(features(CpuBackend()), features(Backend()), rtol=1e-4, atol=1e-4)
    assert caplog.text.count("plain NumPy instead") == 1


@pytest.mark.parametrize(
    "damage",
    [
        "import sys; sys.modules['numba'] = None",
        "import numba.extending; del numba.extending.register_model",
        "import os; os.environ['NUMBA_DISABLE_JIT'] = '1'",
    ],
)
def test_features_are_computed_when_numba_does_not_load(damage):
    code = (
        f"{damage}\nimport numpy as np, visctx\n"
        "print(visctx.Gist(device='cpu').transform([np.eye(64, dtype='u1') * 200]).sum())"
    )

    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert "plain NumPy instead" in done.stderr and done.returncode == 0, done.stderr
    expected = visctx.Gist(device="cpu").transform([np.eye(64, dtype="u1") * 200]).sum()
    assert float(done.stdout) == pytest.approx(expected, rel=1e-4)
