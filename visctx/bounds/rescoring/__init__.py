"""New scores for detections, from their geometry and the other detections of their image."""
