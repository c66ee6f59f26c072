import numpy as np

from visctx.bounds import Boxes


def filmed(scene, frames):
    """Repeat each image of the ground truth and its detections. Return both, and the groups."""

    def repeated(boxes):
        copies = boxes.select(np.repeat(np.arange(len(boxes)), frames))
        image = frames * copies.image + np.tile(np.arange(frames), len(boxes))
        return Boxes.from_arrays(image, copies.label, copies.xyxy, copies.score)

    truth, found = map(repeated, scene)
    return truth, found, {name: int(name) // frames for name in truth.image_names}
