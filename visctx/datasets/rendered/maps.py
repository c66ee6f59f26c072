"""Paint an aerial map from the layers in `maps.toml`, which explains their parameters."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from visctx.datasets.design import stream
from visctx.datasets.rendered.canvas import COARSE, HALF, SIZE, Canvas, disc, placed, rectangle
from visctx.datasets.rendered.catalogue import catalogue
from visctx.datasets.rendered.props import PROPS
from visctx.datasets.rendered.recipe import MAPS

Layer = Mapping[str, Any]

_CLEARING = 125  # pixels around the centre that stay free for the vehicle
_ARC = np.arange(-1200.0, 1201, 8)  # the arc lengths, in pixels, at which a route is sampled


def draw_map(seed: int, label: str, index: int) -> np.ndarray:
    """Return a square RGB image. The vehicle stands in its centre, heading right."""
    definitions = catalogue("maps")
    plan = definitions["maps"][label][stream(seed, "plans", label).permutation(MAPS)[index]]
    canvas = Canvas(stream(seed, "map", label, index))
    canvas.occupy(disc((0, 0), _CLEARING))
    for step in plan.split():
        name, _, place = step.partition(":")
        (kind,) = (kind for kind in _PAINTERS if name in definitions[kind])
        _PAINTERS[kind](canvas, {**definitions[kind][name], "place": place})
    canvas.modulate(1 + 0.022 * canvas.noise(90, octaves=4) + 0.02 * canvas.noise(8, octaves=1))
    canvas.modulate(1 + 0.035 * canvas.rng.standard_normal((SIZE // 2, SIZE // 2), np.float32))
    # Without this lens blur, resampling would leave some rotations sharper than others.
    return cv2.GaussianBlur(canvas.pixels, (3, 3), 0.7)


def _mottled(canvas: Canvas, layer: Layer) -> np.ndarray:
    """Return a coarse image in which noise mixes the layer's two colours."""
    first, second = (canvas.tint(colour).astype(np.float32) for colour in layer["colours"])
    noise = canvas.noise(canvas.rng.uniform(150, 400), octaves=5)
    weight = np.clip(0.5 + 0.4 * noise, 0, 1)[..., None]
    colours = first * (1 - weight) + second * weight
    return colours * (1 + layer.get("rough", 0.04) * canvas.noise(16, octaves=2))[..., None]


def _terrain(canvas: Canvas, layer: Layer) -> None:
    """Cover the map, or patches of it, with grass, sand, concrete or the like."""
    alpha = None
    if "patches" in layer:
        alpha = np.clip((canvas.noise(330, octaves=5) - layer["patches"]) * 3, 0, 1)
    canvas.blend(_mottled(canvas, layer), alpha)
    if "slabs" in layer:
        joints = np.arange(-HALF, HALF, layer["slabs"]) + canvas.rng.uniform(0, layer["slabs"])
        paths = np.array([[(at, -HALF), (at, HALF)] for at in joints])
        canvas.lines(np.vstack([paths, paths[..., ::-1]]), np.multiply(layer["colours"][0], 0.75))


def _sea(canvas: Canvas, layer: Layer) -> None:
    """Cover the map with waves and foam, on which no prop can stand."""
    rng, size = canvas.rng, SIZE // 2
    canvas.blend(_mottled(canvas, layer))
    x, y = np.meshgrid(*[np.arange(size, dtype=np.float32) * 2] * 2)
    heading, length = rng.uniform(0, np.pi), rng.uniform(*layer["waves"])
    phase = (x * float(np.cos(heading)) + y * float(np.sin(heading))) * (2 * np.pi / length)
    swell = np.sin(phase + 2.2 * canvas.noise(3 * length, size=size))
    gusts = canvas.noise(1.2 * length, size=size)
    canvas.modulate(1 + swell * (0.07 + 0.03 * gusts))
    foam = np.clip((swell + 0.4 * gusts - layer["calm"]) * 2, 0, 0.7)
    canvas.blend(np.array([[[228, 238, 242]]]), foam)
    canvas.occupied[:] = 1


def _shore(canvas: Canvas, layer: Layer) -> None:
    """Raise land out of the sea, or sink a lake into the land."""
    rng = canvas.rng
    bearing = rng.choice([-1, 1]) * np.pi / 2 + rng.uniform(-0.7, 0.7)
    distance = canvas.x * float(np.cos(bearing)) + canvas.y * float(np.sin(bearing))
    if layer.get("both_sides"):
        distance = np.abs(distance)
    start = rng.uniform(*layer["distance"])
    if "island" in layer:
        x, y = placed([start + layer["island"], 0], (0, 0), bearing).tolist()
        distance = start + layer["island"] - np.hypot(canvas.x - x, canvas.y - y)
    inland = distance - start + 34 * canvas.noise(260, octaves=4)
    inland = np.minimum(inland, np.hypot(canvas.x, canvas.y) - _CLEARING - 30)
    for reach, softness, opacity, colour in layer["bands"]:
        alpha = np.clip((inland - reach) / softness, 0, 1) * opacity
        canvas.blend(_mottled(canvas, {"colours": [colour, colour]}), alpha)
    if layer.get("lake"):
        canvas.occupied[inland > 0] = 1
    else:
        canvas.occupied[inland > layer["bands"][-1][0]] = 0


def _fields(canvas: Canvas, layer: Layer) -> None:
    """Paint an irregular grid of furrowed fields with hedges."""
    rng = canvas.rng
    angle = rng.uniform(-0.5, 0.5)
    for low, high in pairwise(np.cumsum(rng.uniform(200, 340, 11)) - 1400):
        for left, right in pairwise(np.cumsum(rng.uniform(220, 460, 10)) - 1400):
            if rng.random() > layer["share"] or np.hypot(left + right, low + high) > 2000:
                continue
            colour = canvas.tint(rng.choice(layer["colours"]))
            outline = placed(rectangle(left + 6, right - 6, low + 6, high - 6), (0, 0), angle)
            canvas.fill(outline, colour)
            gap = rng.uniform(11, 20)
            across = [[(left + 10, y), (right - 10, y)] for y in np.arange(low + 12, high - 8, gap)]
            down = [[(x, low + 10), (x, high - 10)] for x in np.arange(left + 12, right, gap)]
            furrows = placed(down if rng.random() < 0.5 else across, (0, 0), angle)
            canvas.lines(furrows, colour * 0.86, width=3)
            canvas.lines(outline[None, [0, 1, 2, 3, 0]], (62, 88, 50), width=4)


def _route(canvas: Canvas, layer: Layer) -> None:
    """Paint a road, runway, railway or river as strokes along a curved centre line."""
    rng = canvas.rng
    # The heading is zero at the route's middle, so that the vehicle stands along the route.
    turns = rng.uniform(-1, 1, 2) * layer["bend"] * (1 if layer["place"] == "" else 0.4)
    progress = np.clip(np.abs(_ARC) / rng.uniform(450, 750), 0, 1)
    heading = np.where(_ARC < 0, *turns) * progress**2 * (3 - 2 * progress)
    steps = np.column_stack([np.cos(heading), np.sin(heading)])
    path = np.cumsum(steps, axis=0) * 8
    path -= path[len(path) // 2]

    side = rng.choice([-1, 1])
    centre, angle = {
        "": ((0, layer.get("lane", 0)), 0),
        "across": ((side * rng.uniform(230, 400), 0), np.pi / 2 + rng.uniform(-0.35, 0.35)),
        "beside": ((0, side * rng.uniform(300, 380)), rng.uniform(-0.12, 0.12)),
    }[layer["place"]]
    path, normals = placed(path, centre, angle), placed(steps, (0, 0), angle + np.pi / 2)

    def strip(arc: np.ndarray, offset: float, width: float, ragged: float = 0) -> np.ndarray:
        """Return the outline of a strip, `offset` from the centre line, over these arc lengths."""
        middle, out = (
            np.column_stack([np.interp(arc, _ARC, axis) for axis in curve.T])
            for curve in (path, normals)
        )
        half = width / 2 + ragged * rng.uniform(-1, 1, (2, len(arc), 1))
        left, right = middle + out * (offset + half[0]), middle + out * (offset - half[1])
        return np.vstack([left, right[::-1]])

    canvas.occupy(strip(_ARC, offset=0, width=layer["strokes"][0]["width"]))
    shift, wear = rng.uniform(0, 200), canvas.tint((128, 128, 128), spread=0.14) / 128
    for stroke in layer["strokes"]:
        spans = [_ARC]
        if "dash" in stroke:
            length, period, *start = stroke["dash"]
            starts = np.arange(-1200 + shift + sum(start), 1000, period)
            spans = [np.linspace(at, at + length, 2 + length // 30) for at in starts]
        for offset in stroke.get("at", [0]):
            for span in spans:
                outline = strip(span, offset, stroke["width"], ragged=stroke.get("ragged", 0))
                if "colour" in stroke:
                    canvas.fill(outline, stroke["colour"] * wear)
                else:
                    canvas.darken(outline, stroke["darken"])


def _markings(canvas: Canvas, layer: Layer) -> None:
    """Paint flat shapes near the vehicle, such as a zebra crossing or a helipad."""
    centre = (canvas.rng.uniform(*layer["x"]) * canvas.rng.choice([-1, 1]), layer.get("y", 0))
    for shape in layer["shapes"]:
        outline = rectangle(*shape["box"]) if "box" in shape else disc((0, 0), shape["disc"], 64)
        count, *step = shape.get("repeat", (1, 0, 0))
        for k in range(count):
            moved = outline + centre + k * np.array(step)
            canvas.fill(moved, shape["colour"])
            canvas.occupy(moved)


def _scatter(canvas: Canvas, layer: Layer) -> None:
    """Place props at random on free ground, by rejection sampling."""
    rng, wanted = canvas.rng, layer["count"]
    density = canvas.noise(350, octaves=1)
    for x, y in rng.uniform(1 - HALF, HALF - 1, (25 * wanted, 2)):
        radius = rng.uniform(*layer["radius"])
        sparse = density[int(HALF - y) // COARSE, int(HALF + x) // COARSE] < layer.get("clump", -9)
        if sparse or np.hypot(x, y) > HALF or not canvas.is_free(x, y, radius * 0.85):
            continue
        angle = rng.integers(2) * np.pi / 2 + rng.uniform(-1, 1) * layer.get("skew", 0)
        colour = canvas.tint(rng.choice(layer["colours"]), spread=0.14)
        PROPS[layer["prop"]](canvas, np.array([x, y]), radius, angle, colour)
        canvas.occupy(disc((x, y), radius * layer.get("room", 1.1)))
        wanted -= 1
        if not wanted:
            break


_PAINTERS: dict[str, Callable[[Canvas, Layer], None]] = {
    "terrain": _terrain,
    "sea": _sea,
    "shore": _shore,
    "fields": _fields,
    "route": _route,
    "markings": _markings,
    "scatter": _scatter,
}
