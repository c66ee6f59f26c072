"""A stand-in for Marat & Itti's photographs of toy vehicles on maps, drawn from a seed."""

from visctx.datasets.rendered.recipe import CLASSES, RenderRecipe, manifest
from visctx.datasets.rendered.renderer import VERSION, Renderer

__all__ = ["CLASSES", "VERSION", "RenderRecipe", "Renderer", "manifest"]
