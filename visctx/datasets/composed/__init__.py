"""The study's design from real objects: cut-outs on flat colours and on real backgrounds."""

from visctx.datasets.composed.compositor import PARTS, VERSION, Compositor
from visctx.datasets.composed.plan import ComposeRecipe, compose

__all__ = ["PARTS", "VERSION", "ComposeRecipe", "Compositor", "compose"]
