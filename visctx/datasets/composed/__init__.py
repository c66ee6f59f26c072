"""The study's design from real objects: cut-outs on flat colours and on real ground."""

from visctx.datasets.composed.compositor import VERSION, Compositor
from visctx.datasets.composed.plan import ComposeRecipe, compose
from visctx.datasets.composed.sources import Annotation, Photograph

__all__ = ["VERSION", "Annotation", "ComposeRecipe", "Compositor", "Photograph", "compose"]
