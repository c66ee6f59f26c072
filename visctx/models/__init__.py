"""Predictors: visctx's own model and other people's, and how they are trained and evaluated."""
