"""Joining ground truth with detections, by image and by class."""
