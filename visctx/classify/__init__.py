"""Scaling, kernels, support vector machines, probabilities and metrics."""
