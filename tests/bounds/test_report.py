import json
import re
from dataclasses import replace

import pandas as pd
import pytest

import visctx
from tests.formats import samples
from visctx.bounds import context_bound, simulate, write_boxes

NAMES = ("<b>$\\x{$", "=1+1", "[red]../a")
KEYS = {"bound", "relation", "search_gain", "chance", "gain_beyond_chance", "p_value", "q_value"}


@pytest.fixture
def files(tmp_path):
    for name, boxes in zip("td", simulate(150, planted=0.6), strict=True):
        write_boxes(replace(boxes, class_names=NAMES), tmp_path / f"{name}.csv")
    return tmp_path / "t.csv", tmp_path / "d.csv"


def test_the_page_is_self_contained_and_names_stay_text(cli, files, tmp_path):
    outcome = cli("bound", *files, "--out", tmp_path / "out", "--permutations", 9)

    page = (tmp_path / "out" / "index.html").read_text("utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 7
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    assert all((tmp_path / "out" / link).is_file() for link in re.findall('href="(.*?)"', page))
    table = pd.read_csv(tmp_path / "out" / "classes.csv")
    assert set(table["name"]) == {NAMES[0], "'=1+1", NAMES[2]}
    assert set(table["iou"]) == {0.5, 0.75}
    assert outcome.out.splitlines()[3].startswith(NAMES[2])


def test_the_page_prices_errors_and_shows_what_a_significant_relation_means():
    truth, found = simulate(200, planted=1)

    result = context_bound(truth, found, permutations=59, diagnose=True)

    errors = {own.name: own for own in result.error_types}
    assert errors["background"].separable > 20
    assert errors["localisation"].count and errors["localisation"].separable is None  # too few
    assert result.rescoring.low > 0 and result.rescoring.class_gains["cup"] > 5
    cup = next(row.best for row in result.classes if row.name == "cup")
    assert cup.speaks_for_detection
    assert [own.is_true for own in cup.sketches] == [True, True, False, False]
    assert all(own.names[0] == "plate" and own.is_marked[0] for own in cup.sketches[:2])


def test_json_has_the_documented_keys_and_nulls_without_permutations(cli, files):
    result = cli("bound", *files, "--json", "--permutations", 0, "--iou", "0.5,0.3").json
    row = result["classes"][0]
    assert row.keys() >= KEYS | {"name", "ap", "baseline", "other_classes"}
    assert row["other_classes"].keys() >= KEYS
    assert [row[key] for key in ("chance", "gain_beyond_chance", "p_value", "q_value")] == [
        None
    ] * 4
    assert row["bound"] > row["baseline"]
    assert result["other_ious"][0]["map"] >= result["map"]
    assert result["settings"]["iou"] == [0.5, 0.3]


def test_a_new_report_replaces_the_whole_old_one_but_no_other_folder(cli, files, tmp_path):
    out = tmp_path / "out"
    assert "new or empty folder" in cli("bound", *files, "--out", tmp_path).err
    empty = samples.write(tmp_path / "none.json", "[]")
    assert cli("bound", files[0], empty, "--out", out, "--permutations", 1).status == 0
    assert (out / "cell_gains.png").exists()

    assert cli("bound", *files, "--out", out, "--context", "size", "--permutations", 0).status == 0
    assert not (out / "cell_gains.png").exists()
    assert json.loads((out / "result.json").read_text("utf-8"))["settings"]["context"] == ["size"]
    assert "is an input" in cli("bound", *files, "--out", out, "--groups", out / "cells.csv").err


def test_a_result_displays_in_a_notebook():
    result = context_bound(*simulate(30), permutations=3)
    assert result._repr_html_().count("<tr") == 4
    assert result.to_pandas()["name"].tolist() == [row.name for row in result.ranked]


@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (visctx.average_precision, 3),
        (lambda *boxes: context_bound(*boxes, iou=[0.5, 0.75], permutations=3), 6),
        (lambda *boxes: context_bound(*boxes, permutations=3).classes[0].best, 1),
        (visctx.fit_rescorer, 3),
        (visctx.validate_rescorer, 4),
    ],
)
def test_every_result_converts_to_json_and_a_table_and_prints_on_one_line(make, rows):
    result = make(*simulate(10))

    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
    assert len(result.to_pandas()) == rows
    assert re.fullmatch(f"<{type(result).__name__}: .+>", repr(result))
