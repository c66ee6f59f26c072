"""Fonts for names that DejaVu Sans cannot draw, and numbers for those that no font can."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from PIL import ImageFont

from visctx.storage.atomic import write_bytes

Key: TypeAlias = dict[str, int]  # the number that stands for each name

KEY_NOTE = "Names in [ ] are listed in this figure's .key.txt file."
_KEY_HEADER = (
    "No installed font has these names, so the figure shows their numbers.\n"
    "To see the names there, install a font for their script, such as Noto Sans CJK.\n\n"
)
_UNASSIGNED = 0x0378  # only a font of placeholder boxes has a glyph for this


@dataclass(frozen=True)
class Font:
    path: str
    is_truetype: bool


class Lettering:
    """How the texts of one figure are drawn: with which fonts, and which names become numbers.

    Parameters
    ----------
    texts : iterable of str
    numbers : Key, optional
        The numbers that other figures of the same report have given. New ones are added to it.

    Attributes
    ----------
    fallbacks : dict of str to Font
        The font of each character that DejaVu Sans lacks and an installed font has.
    key : Key
        The number of each name that `shown` has replaced.
    """

    def __init__(self, texts: Iterable[str], numbers: Key | None = None) -> None:
        characters = set().union(*(unicodedata.normalize("NFC", text) for text in texts))
        foreign = frozenset(characters - _base_characters() - {"\n"})
        self.fallbacks = _find_fallbacks(foreign)
        self.key: Key = {}
        self._numbers = {} if numbers is None else numbers
        missing = re.escape("".join(sorted(foreign - set(self.fallbacks))))
        letter = rf"[\w.\-{missing}]"
        word = rf"{letter}*[{missing}]{letter}*"
        self._name = re.compile(rf"{word}(?: {word})*") if missing else None

    def shown(self, text: str) -> str:
        """Return `text` with a number in place of each name that no font can draw."""
        text = unicodedata.normalize("NFC", text)
        return self._name.sub(self._number, text) if self._name else text

    def runs(self, line: str) -> list[tuple[Font, str]]:
        """Split a line from `shown` wherever its font changes."""
        groups = groupby(line, key=lambda character: self.fallbacks.get(character, base_font()))
        return [(font, "".join(characters)) for font, characters in groups]

    def _number(self, name: re.Match[str]) -> str:
        self.key[name[0]] = self._numbers.setdefault(name[0], len(self._numbers) + 1)
        return f"[{self.key[name[0]]}]"


def write_key(figure_path: Path, key: Key) -> None:
    """Write a figure's key beside it. If it needs none, remove that of an earlier figure."""
    path, header = figure_path.with_suffix(".key.txt"), _KEY_HEADER.encode("utf-8-sig")
    if key:
        lines = "".join(f"[{key[name]}] {name}\n" for name in sorted(key, key=key.__getitem__))
        write_bytes(path, header + lines.encode(errors="backslashreplace"))
    elif path.is_file() and path.read_bytes().startswith(header):
        path.unlink()


@cache
def base_font() -> Font:
    """Return DejaVu Sans, which comes with Matplotlib."""
    return Font(str(font_manager.findfont("DejaVu Sans")), is_truetype=True)


@cache
def installed_fonts() -> list[Font]:
    """Return the system's fonts, with upright sans-serif ones of normal weight first.

    They are searched afresh, because Matplotlib's cached list misses any that were added later.
    """
    ranked = []
    for path in font_manager.findSystemFonts():
        with suppress(OSError, RuntimeError, ValueError):  # damaged, or made of bitmaps
            face = FT2Font(path)
            entry = font_manager.ttfFontProperty(face)
            if face.get_char_index(_UNASSIGNED):
                continue
            maxima = face.get_sfnt_table("maxp")  # its version is 0.5 in CFF fonts
            is_truetype = maxima is not None and maxima["version"][0] == 1
            weight = font_manager.weight_dict.get(str(entry.weight)) or int(entry.weight)
            is_serif = bool(re.search("Serif|Min(cho|g)|Song|Sun", entry.name))
            rank = entry.style != "normal", abs(weight - 400), is_serif, not is_truetype, path
            ranked.append((rank, Font(path, is_truetype)))
    return [font for _, font in sorted(ranked)]


@cache
def _base_characters() -> frozenset[str]:
    return frozenset(map(chr, FT2Font(base_font().path).get_charmap()))


@lru_cache(maxsize=256)
def _find_fallbacks(characters: frozenset[str]) -> dict[str, Font]:
    """Cover the characters with few fonts, so that a name is seldom a mixture of typefaces."""
    if not characters:
        return {}
    covered = {font: _drawable(font, characters) for font in installed_fonts()}
    fallbacks: dict[str, Font] = {}
    while covered := {font: left for font in covered if (left := covered[font] - set(fallbacks))}:
        best = max(covered, key=lambda font: len(covered[font]))
        fallbacks |= dict.fromkeys(sorted(covered[best]), best)
    return fallbacks


def _drawable(font: Font, characters: frozenset[str]) -> set[str]:
    """Return the characters that leave ink. A colour font lists glyphs that have no outline."""
    with suppress(OSError, RuntimeError):
        face = FT2Font(font.path)
        if listed := {c for c in characters if face.get_char_index(ord(c))}:
            drawn = ImageFont.truetype(font.path, 12)
            invisible = {c for c in listed if unicodedata.category(c) in ("Zs", "Cf")}
            return {c for c in listed if c in invisible or drawn.getmask(c).getbbox()}
    return set()
