"""How much any predictor leans on context, on annotated photographs. `auditor` is the start."""
