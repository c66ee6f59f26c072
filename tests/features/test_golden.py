"""The public API against float64 values from plain implementations of the definitions."""

from pathlib import Path

import numpy as np
import pytest

import visctx
from tests.devices import DEVICES, backend_named

HMAX, GIST, SALGIST = (
    np.load(Path(__file__).parent / "golden" / f"{name}.npz")
    for name in ("hmax", "gist", "salgist")
)
PATCHES = [HMAX[f"patches_{side}"] for side in (4, 8, 12, 16)]
POP_OUT = GIST["image_names"].tolist().index("pop_out")

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.parametrize("k", range(6))]


def test_c1(device, k):
    bands = visctx.Hmax(device=backend_named(device)).c1(HMAX[f"image_{k}"])

    assert len(bands) == 8
    for j, band in enumerate(bands):
        np.testing.assert_allclose(band, HMAX[f"c1_{k}_band{j}"], rtol=0, atol=2e-4)


def test_c2(device, k):
    values = visctx.Hmax(PATCHES, device=backend_named(device)).transform([HMAX[f"image_{k}"]])

    assert values.dtype == np.float32
    np.testing.assert_allclose(values[0], HMAX[f"c2_{k}"], rtol=1e-4, atol=1e-4)


def test_gist(device, k):
    values = visctx.Gist(device=backend_named(device)).transform([GIST[f"image_{k}"]])

    np.testing.assert_allclose(values[0], GIST[f"gist_{k}"], rtol=1e-3, atol=1e-3)


def test_salgist(device, k):
    values = visctx.SalGist(device=backend_named(device)).transform([GIST[f"image_{k}"]])

    np.testing.assert_allclose(values[0], SALGIST[f"salgist_{k}"], rtol=1e-3, atol=1e-3)


def test_saliency(device, k):
    found = visctx.saliency(GIST[f"image_{k}"], device=backend_named(device))

    np.testing.assert_allclose(found, GIST[f"saliency_{k}"], rtol=0, atol=1e-3)
    if k == POP_OUT:
        assert visctx.fixations(found, 1).tolist() == [[128, 384]]
