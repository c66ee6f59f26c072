"""Atomic writes, the versioned file of arrays and JSON, and hashes of content."""
