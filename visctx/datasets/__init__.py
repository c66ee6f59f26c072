"""Labelled objects in images: manifests, splits, windows, importers and drawn databases."""
