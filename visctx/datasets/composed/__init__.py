"""The study's design from real objects: cut-outs on flat colours and on real ground."""

from visctx.datasets.composed.compositor import PARTS, VERSION, Compositor
from visctx.datasets.composed.plan import ComposeRecipe, compose
from visctx.datasets.composed.sources import Annotation, Photograph

__all__ = ["PARTS", "VERSION", "Annotation", "ComposeRecipe", "Compositor", "Photograph", "compose"]
