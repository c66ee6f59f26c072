"""Time the renderer on one core: python benchmarks/render.py [--classes N]

Images are drawn in manifest order from cold caches, so models and maps are counted. Two plain
baselines go beside it: drawing each sprite and background afresh, and decoding the image's PNG.
"""

import argparse
import time

import cv2

from visctx.datasets.rendered import Renderer, RenderRecipe, manifest
from visctx.datasets.rendered.maps import draw_map
from visctx.datasets.rendered.models import build_model
from visctx.datasets.stage import composite

LIMIT_MS = 10


def mean_ms(function, cases):
    start = time.process_time()
    for case in cases:
        function(*case)
    return 1000 * (time.process_time() - start) / len(cases)


def drawer(recipe):
    stage = Renderer(recipe)
    return lambda item, background, view: composite(
        stage.ground(background, view), stage.sprite(item, view)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=RenderRecipe.classes)
    recipe = RenderRecipe(classes=parser.parse_args().classes)
    cv2.setNumThreads(1)
    table = manifest(recipe)
    rows = table[["item", "background", "view"]].to_numpy().tolist()
    drawer(recipe)(*rows[0])  # compiles the kernels

    image = mean_ms(drawer(recipe), rows)

    # One item on the 12 backgrounds. The first pass builds the model and the maps; the second
    # meets a new view at every image, so that no sprite or background is reused.
    draw, scenes = drawer(recipe), [row[:2] for row in rows[: recipe.backgrounds]]
    files = [(cv2.imencode(".png", draw(*scene, 0))[1], cv2.IMREAD_COLOR) for scene in scenes]
    afresh = mean_ms(draw, [(*scene, view) for view, scene in enumerate(scenes, 1)])
    decode = mean_ms(cv2.imdecode, files * 5)
    firsts = [(recipe.seed, label, 0) for label in table["label"].unique()]

    print(f"{len(rows)} images, CPU time, OpenCV {cv2.__version__}")
    print(f"image               {image:7.2f} ms  (limit {LIMIT_MS})")
    print(f"image drawn afresh  {afresh:7.2f} ms  ({afresh / image:.1f} times as long)")
    print(f"image from a PNG    {decode:7.2f} ms  ({decode / image:.1f} times as long)")
    print(f"one model           {mean_ms(build_model, firsts):7.2f} ms")
    print(f"one map             {mean_ms(draw_map, firsts):7.2f} ms")
    return int(image > LIMIT_MS)


if __name__ == "__main__":
    raise SystemExit(main())
