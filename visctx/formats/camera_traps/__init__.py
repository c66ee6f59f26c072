"""Camera traps: the animals that MegaDetector found, and labels for them."""
