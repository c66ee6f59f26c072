"""Every public name has an example in its docstring, and every example runs."""

import doctest

import pytest

import visctx
import visctx.bounds
from tests.networks import HAS_DEEP

PUBLIC = {
    name: getattr(module, name) for module in (visctx.bounds, visctx) for name in module.__all__
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    if name == "Backbone" and not HAS_DEEP:
        pytest.skip("the extra deep is not installed")
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)

    for docstring in doctest.DocTestFinder().find(PUBLIC[name], globs={}):
        runner.run(docstring)

    assert runner.tries > 0, "the docstring has no example"
    assert runner.failures == 0
