"""Names that DejaVu Sans lacks are drawn with another font, or as numbers with a key.

The tests build the only fonts that count as installed, so the system's own do not matter.
"""

import io

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.t2CharStringPen import T2CharStringPen
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.text import Text
from PIL import Image

import visctx
from tests.images import SHAPES, picture, save
from visctx.report import fonts
from visctx.report.evaluation import draw_confusion
from visctx.report.figures import figure_bytes, new_figure, save_figure, style
from visctx.report.folder import write_figures
from visctx.report.sheets import contact_sheet, write_dataset_sheet

pytestmark = pytest.mark.filterwarnings("error:Glyph", "error:constrained_layout")

NAMES = ("猫", "犬", "鳥")
TILE = np.full((8, 8, 3), 255, np.uint8)


def build_font(path, characters, *, truetype=True, side=800):
    """Write a font in which each character is a solid square, unlike a missing glyph's frame."""
    names = {ord(character): f"u{ord(character):05X}" for character in characters}
    order, glyphs = [".notdef", *names.values()], {}
    for name in order:
        pen = TTGlyphPen(None) if truetype else T2CharStringPen(1000, None)
        if name != ".notdef" and side:
            pen.moveTo((0, 0))
            for corner in ((0, side), (side, side), (side, 0)):
                pen.lineTo(corner)
            pen.closePath()
        glyphs[name] = pen.glyph() if truetype else pen.getCharString()
    builder = FontBuilder(1000, isTTF=truetype)
    builder.setupGlyphOrder(order)
    builder.setupCharacterMap(names)
    if truetype:
        builder.setupGlyf(glyphs)
    else:
        builder.setupCFF("Squares", {}, glyphs, {})
    builder.setupHorizontalMetrics(dict.fromkeys(order, (1000, 0)))
    builder.setupHorizontalHeader(ascent=900, descent=-100)
    builder.setupNameTable({"familyName": "Squares", "styleName": "Regular", "psName": "Squares"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return path


@pytest.fixture(autouse=True)
def installed(tmp_path_factory, monkeypatch):
    """The folder of installed fonts, which starts with none but a damaged one."""
    folder = tmp_path_factory.mktemp("fonts")
    (folder / "damaged.ttf").write_bytes(b"not a font")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, folder.iterdir())))
    forget_fonts()
    yield folder
    forget_fonts()


def forget_fonts():
    fonts.installed_fonts.cache_clear()
    fonts._find_fallbacks.cache_clear()


@style()
def figure_with(names):
    """A figure with names as tick labels, in a title, in a legend and as free text."""
    figure, (matrix, plot) = new_figure(8, 4, 1, 2)
    draw_confusion(matrix, np.eye(len(names)), names, f"With {names[0]}: 50%")
    plot.plot([0, 1], label=names[1])
    plot.text(0.5, 0.2, f"1. {names[-1]} 90%")
    figure.legend()
    return figure


def solid_squares(pixels, side):
    """Count the places where a square of this side is black throughout."""
    dark = np.asarray(pixels)[..., :3].max(axis=2) < 40
    return np.lib.stride_tricks.sliding_window_view(dark, (side, side)).all(axis=(2, 3)).sum()


def png_of(figure):
    return Image.open(io.BytesIO(figure_bytes(figure)))


def key_in(path):
    return path.read_text("utf-8-sig").split("\n\n")[1].splitlines()


def test_a_missing_glyph_would_fail_these_tests():
    with style(), pytest.raises(UserWarning, match="Glyph"):
        figure_with(NAMES).savefig(io.BytesIO())


@pytest.mark.parametrize("truetype", [True, False])
def test_an_installed_font_draws_the_names(installed, tmp_path, truetype):
    build_font(installed / "squares.otf", NAMES, truetype=truetype)

    pngs = write_figures(tmp_path, [("a", figure_with(NAMES))], ["a"], ("png", "pdf"))

    assert solid_squares(Image.open(io.BytesIO(pngs["a"])), 9) > 0
    assert solid_squares(png_of(figure_with("abc")), 9) == 0
    assert not (tmp_path / "a.key.txt").exists()
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert (b"Squares" in pdf) == truetype  # any other font is drawn as outlines
    assert b"/Type3" not in pdf


def test_without_a_font_names_become_numbers_with_a_key(tmp_path):
    figure = figure_with(["猫", "검은 고양이", "dog", "鳥_2"])

    write_figures(tmp_path, [("a", figure)], ["a"], ("png", "pdf"))

    texts = {text.get_text() for text in figure.findobj(Text)}
    assert {"With [1]: 50%", "[2]", "1. [3] 90%", fonts.KEY_NOTE} <= texts
    ticks = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert ticks == ["[1]", "[2]", "dog", "[3]"]
    assert key_in(tmp_path / "a.key.txt") == ["[1] 猫", "[2] 검은 고양이", "[3] 鳥_2"]


def test_the_note_below_a_figure_is_visible():
    numbered, plain = np.asarray(png_of(figure_with(NAMES))), png_of(figure_with("abc"))

    assert numbered[plain.height :, :, :3].min() < 100


def test_a_name_has_one_number_throughout_a_report(tmp_path):
    write_figures(tmp_path, [("a", figure_with(NAMES)), ("b", figure_with(NAMES[:0:-1]))], "ab")

    assert key_in(tmp_path / "b.key.txt") == ["[2] 犬", "[3] 鳥"]


def test_only_the_names_that_no_font_draws_become_numbers(installed, tmp_path):
    build_font(installed / "cat.ttf", "猫")
    build_font(installed / "dog.ttf", "犬")
    build_font(installed / "blank.ttf", NAMES, side=0)
    build_font(installed / "last-resort.ttf", [*NAMES, "\u0378"])

    save_figure(figure_with(NAMES), tmp_path / "a.png")

    assert key_in(tmp_path / "a.key.txt") == ["[1] 鳥"]


def test_long_wide_names_leave_room_for_the_plot(installed):
    build_font(installed / "squares.ttf", NAMES)
    figure, axes = new_figure(3.4, 3.4)
    draw_confusion(axes, np.eye(3), [name * 24 for name in NAMES], "")

    figure_bytes(figure)

    assert axes.get_position().width * figure.get_figwidth() > 1


def test_an_earlier_key_is_removed_but_not_a_users_file(tmp_path):
    (tmp_path / "c.key.txt").write_text("mine")
    write_figures(tmp_path, [(name, figure_with(NAMES)) for name in "ab"], "abc")

    write_figures(tmp_path, [("a", figure_with("xyz"))], "abc")

    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "c.key.txt"]


def test_names_that_dejavu_has_are_drawn_as_matplotlib_draws_them():
    names, plain = ["café", "кошка", "$5 bill"], io.BytesIO()
    with style():
        figure_with(names).savefig(plain)

    np.testing.assert_array_equal(png_of(figure_with(names)), Image.open(plain))


def test_a_pdf_embeds_truetype_and_is_reproducible():
    pdf = figure_bytes(figure_with("abc"), "pdf")

    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert pdf == figure_bytes(figure_with("abc"), "pdf")


def test_a_contact_sheet_uses_an_installed_font(installed):
    build_font(installed / "squares.ttf", NAMES)

    sheet = contact_sheet([TILE], ["is: 猫\n90% 犬"], 1)

    assert sheet.key == {}
    assert solid_squares(sheet.pixels, 8) >= 2


def test_a_contact_sheet_without_a_font_shows_numbers():
    sheet = contact_sheet([TILE] * 2, ["is: 猫\n写真.png", "猫"], 2)

    numbered = contact_sheet([TILE] * 2, ["is: [1]\n[2]", "[1]"], 2).pixels
    assert sheet.key == {"猫": 1, "写真.png": 2}
    np.testing.assert_array_equal(sheet.pixels[: len(numbered) - 4], numbered[:-4])


def test_an_evaluation_and_a_dataset_sheet_come_with_their_keys(tmp_path):
    for name, shape in zip(NAMES, SHAPES, strict=True):
        for k in range(6):
            save(tmp_path / "photos" / name / f"{k}.png", picture(shape, k))
    dataset = visctx.import_dataset(tmp_path / "photos", tmp_path / "set")
    model = visctx.train(dataset, features="colour64")

    visctx.write_evaluation(visctx.evaluate(model, dataset), tmp_path / "report")
    write_dataset_sheet(
        dataset, tmp_path / "sheet.png", split="all", per_class=1, window=64, seed=0
    )

    for path in (tmp_path / "report" / "confusion.key.txt", tmp_path / "sheet.key.txt"):
        assert {line.split()[1] for line in key_in(path)} == set(NAMES)
