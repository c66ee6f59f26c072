import pytest

import visctx
from visctx.experiments.design import Design


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """The design of the paper's whole database."""
    return Design(visctx.render_dataset(tmp_path_factory.mktemp("full")), seed=0)
