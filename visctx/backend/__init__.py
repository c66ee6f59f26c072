"""The array namespace (NumPy or CuPy) and the few primitives that are tuned per device."""
