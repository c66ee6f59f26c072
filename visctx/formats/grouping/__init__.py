"""Groups of images that must stay on one side of every split, fold and shuffle.

`find.find_groups` is the one entry. It joins images by their `named` groups, as `copies` of each
other, and as `adjacent` frames of a video.
"""
