"""Groups, grouped folds and bootstrap intervals."""
