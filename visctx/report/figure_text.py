"""Making every text of a finished Matplotlib figure legible, whatever its script."""

from functools import cache, partial
from typing import Any
from unicodedata import east_asian_width
from weakref import WeakKeyDictionary

from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal
from matplotlib.text import Text

from visctx.report.fonts import KEY_NOTE, Font, Key, Lettering

NOTE_HEIGHT = 0.2  # inches below the figure
_LABEL_ROOM = 24  # Latin letters that the figures leave for a tick label
_keys: WeakKeyDictionary[Figure, Key] = WeakKeyDictionary()


def make_legible(figure: Figure, numbers: Key | None = None) -> Key:
    """Give each text the fonts that it needs, or numbers for its names, and return their key.

    A figure is changed only once, however often it is saved. `numbers` is as in `Lettering`.
    """
    if figure not in _keys:
        _keys[figure] = _apply_lettering(figure, numbers)
    return _keys[figure]


def _apply_lettering(figure: Figure, numbers: Key | None) -> Key:
    axes = figure.findobj(Axis)
    labels = {axis: axis.get_majorticklabels() for axis in axes}
    ticks = [label for own in labels.values() for label in own]
    texts = [t for t in dict.fromkeys(ticks + figure.findobj(Text)) if not _is_plain(t.get_text())]
    lettering = Lettering([text.get_text() for text in texts], numbers)
    for axis, own in labels.items():
        if any(lettering.shown(label.get_text()) != label.get_text() for label in own):
            # An axis asks its formatter for the labels again whenever it is drawn.
            shown = [lettering.shown(label.get_text()) for label in own]
            axis.set_major_formatter(partial(_label_at, dict(enumerate(shown))))
    for text in texts:
        text.set_text(lettering.shown(text.get_text()))
        fonts = dict.fromkeys(
            font for c, font in lettering.fallbacks.items() if c in text.get_text()
        )
        text.set_fontfamily([*text.get_fontfamily(), "DejaVu Sans", *map(_family, fonts)])
        if not all(font.is_truetype for font in fonts):
            # Matplotlib would embed a CFF font in a PDF as if it were TrueType, which is invalid.
            text.set_path_effects([Normal()])  # draws the text as outlines
    figure.set_size_inches(figure.get_size_inches() + max(map(_excess_width, ticks), default=0))
    if lettering.key:
        below = -NOTE_HEIGHT / 2 / figure.get_figheight()
        figure.text(0.01, below, KEY_NOTE, size=7, va="center", in_layout=False)
    return lettering.key


def _is_plain(text: str) -> bool:
    return text.isascii() and text.replace("\n", "").isprintable()


def _label_at(labels: dict[int, str], value: float, position: Any) -> str:
    return labels.get(position, "")


def _excess_width(label: Text) -> float:
    """Return the inches by which CJK characters, twice as wide as letters, outgrow their room."""
    wide = sum(east_asian_width(character) in "WF" for character in label.get_text())
    excess = min(wide, len(label.get_text()) + wide - _LABEL_ROOM)
    return max(excess, 0) * float(label.get_fontsize()) / 2 / 72


@cache
def _family(font: Font) -> str:
    """Register a font under a name of its own, since other files may share its family's name."""
    name = f"visctx {font.path}"
    font_manager.fontManager.ttflist.append(
        font_manager.FontEntry(fname=font.path, name=name, weight=400, size="scalable")
    )
    return name
