"""The ``bash`` and ``python`` blocks of each guide and the README run, in an empty folder."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import visctx
from tests.networks import HAS_DEEP

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]


def as_python(script):
    """Run plain visctx commands in the page's own process, to spare their imports."""
    lines = script.replace("\\\n", " ").splitlines()
    if re.search(r"[|<>*$;&]", script) or not all(line.startswith("visctx ") for line in lines):
        return f"subprocess.run(['bash', '-ec', {script!r}], check=True)"
    call = "try: visctx.cli.main({})\nexcept SystemExit as stop: assert not stop.code"
    return "\n".join(call.format(shlex.split(line, comments=True)[1:]) for line in lines)


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path):
    if page.stem == "deep" and not HAS_DEEP:
        pytest.skip("the extra deep is not installed")
    blocks = re.findall(
        r"^```(bash|python)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    steps = [code if kind == "python" else as_python(code) for kind, code in blocks]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    run = subprocess.run(
        [sys.executable, "-c", "\n".join(["import subprocess, visctx.cli", *steps])],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )

    assert blocks and run.returncode == 0, run.stderr


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "docs/reference/api.md").read_text("utf-8")

    for name in visctx.__all__:
        public = getattr(visctx, name)
        home = getattr(public, "extractor_class", public).__module__
        assert f"::: {home}.{name}\n" in reference or name in visctx.bounds.__all__


def test_the_demo_writes_its_page(cli, tmp_path, monkeypatch):
    render = visctx.render_dataset
    smaller = {"classes": 4, "views": 2}
    monkeypatch.setattr(
        visctx, "render_dataset", lambda path, **size: render(path, **size | smaller)
    )

    results = cli("demo", "--out", tmp_path / "demo", "--json").json["results"]

    curve = {
        row["p_context"]: row["accuracy"]
        for row in results
        if (row["experiment"], row["features"], row["test_set"], row["test_background"])
        == ("p-context", "hmax256+gist512", "learned-background", "context")
    }
    assert curve[100] > curve[0] + 30
    assert all(
        (tmp_path / "demo" / name).exists()
        for name in ("index.html", "figure3.png", "figure5.png", "audit/index.html")
    )


@pytest.mark.parametrize(
    ("typed", "offered"), [("visctx da", "dataset"), ("visctx experiment p", "p-context")]
)
def test_shell_completion(typed, offered):
    words = {
        "COMP_WORDS": typed,
        "COMP_CWORD": str(typed.count(" ")),
        "_VISCTX_COMPLETE": "complete_bash",
    }

    output = subprocess.check_output(
        [sys.executable, "-m", "visctx"], env=os.environ | words, text=True
    )

    assert output.split() == [offered]
