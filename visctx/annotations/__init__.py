"""The table of boxes, and the overlap of boxes and masks."""
