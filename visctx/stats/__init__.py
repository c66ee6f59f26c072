"""Grouped folds, bootstrap intervals and tests."""
