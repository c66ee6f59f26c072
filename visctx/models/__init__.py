"""Predictors and their adapters, presets, training, evaluation and prediction."""
