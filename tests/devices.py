"""Every way in which the features can be computed."""

import shutil
from functools import cache

import pytest

from tests.backend.stand_in import stand_in
from visctx import InputError
from visctx.backend import Backend, select
from visctx.backend.cuda.backend import CudaBackend

TUNED = ["cpu", "cuda-stand-in", "cuda"]
DEVICES = ["plain", "plain-stand-in", *TUNED]


class PlainOnStandIn(Backend):
    def download(self, array):
        return self.xp.asnumpy(array)


@cache
def backend_named(name):
    if name == "cuda-stand-in":
        if not shutil.which("c++"):
            pytest.skip("no C++ compiler")
        return CudaBackend(stand_in())
    if name.startswith("plain"):
        return Backend() if name == "plain" else PlainOnStandIn(stand_in())
    try:
        return select(name)
    except InputError as error:
        if "No GPU" not in str(error):
            raise
        pytest.skip("no GPU")
