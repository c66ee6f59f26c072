import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.samples import write
from visctx.errors import InputError
from visctx.formats.tables import read_groups, read_table, write_csv


@pytest.mark.parametrize(
    "text",
    [
        "image,width\n007,1.5\nb,-2\n",
        "\ufeffMy table\r\n\r\nFile Name;Width (px);\r\n007;1,5;\r\n;;\r\nb;\N{MINUS SIGN}2;\r\n",
        'sep=,\nWIDTH, extra, filename\n"1,5", x, "007"\n-2,,b',
        "\timage\tw\n\t007\t1.5\n\tb\t-2",
        "image;width\n007;1.5\nb;-2\nTotal;-0.5",
        "image|width\r007|1.5\rb|-2",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, tmp_path):
    table = read_table(write(tmp_path / "t.csv", text), ["image", "width"])
    assert table.text("image") == ["007", "b"]
    assert table.numbers("width").tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('image,width\na,"1,234"', 'line 2: width "1,234" is ambiguous'),
        ("image;width\na;1,5\nb;1.234", 'line 3: width "1.234" is ambiguous'),
        ("image;width\na;1.920\nb;640", 'line 2: width "1.920" is ambiguous'),
        ("image,width\na,1,5", "line 2: 3 cells under 2 headers"),
        ("image,width\n\na,n/a", 'line 3: width "n/a" is not a number'),
        ("image,width\na,nan", "not a number"),
        ("image,width\na", '"width" is empty'),
        ("image,Width,WIDTH\na,1,2", 'one "width" column and has 2'),
        ("a,1", "needs a header row"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_table(write(tmp_path / "t.csv", text), ["image", "width"]).numbers("width")


def test_a_group_has_one_spelling_and_an_image_one_group(tmp_path):
    assert read_groups(write(tmp_path / "g.csv", "file_name,group\na,01\na,01")) == {"a": "01"}
    spelt = read_groups(write(tmp_path / "g.csv", "image,group\na,North\nb,north\nc,1\nd,1.0"))
    assert list(spelt.values()) == ["North", "North", "1", "1"]
    with pytest.raises(InputError, match="line 3"):
        read_groups(write(tmp_path / "g.csv", "image,group\na,1\na,2"))
    frames = read_groups(write(tmp_path / "g.csv", "image,video\na,1\na,2"))
    assert frames == {"1/a": "1", "2/a": "2"}


@given(st.lists(st.text("=+-@'\" \t\r\n,;aé1", max_size=5), min_size=1, max_size=8))
def test_written_text_is_no_formula_and_reads_back_unchanged(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    write_csv(path, pd.DataFrame({"image": names, "n": -1}))

    table = read_table(path, ["image", "n"])
    assert table.text("image", allow_empty=True) == names
    assert set(table.numbers("n")) == {-1}
    cells = pd.read_csv(path, dtype=str, keep_default_na=False)["image"]
    assert not cells.str.match(r"\s*[=+\-@]").any()
