"""Matching and AP by each rule, error types, accuracy, folds and intervals."""
