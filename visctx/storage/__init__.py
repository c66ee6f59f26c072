"""Atomic writes, and the versioned file of arrays and JSON."""
