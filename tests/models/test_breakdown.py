import csv
import json

import numpy as np
import pytest
from scipy import stats

import visctx
from tests.formats.samples import write
from tests.images import SHAPES
from visctx.metrics.breakdown import accuracy_by_value, breakdown_in_words
from visctx.metrics.intervals import RESAMPLES, resampled_means

MARKUP = "=<b>dry</b>"


def always_bar(images, boxes):
    return [[1, 0, 0]] * len(images)


def dataset_with(job, folder, value_of):
    """All of the job's rows as test rows, with the column "Season"."""
    lines = [
        f"{job.root}/images/{file},{shape},{','.join(map(str, box))},{value_of(row, shape)}"
        for row, (file, shape, box) in enumerate(job.rows)
    ]
    source = write(folder / "a.csv", "\n".join(["image,label,xmin,ymin,xmax,ymax,Season", *lines]))
    return visctx.import_dataset(source, folder / "set", test_fraction=1)


@pytest.fixture
def seasons(job, tmp_path):
    """Rings are in one season. The first five images' bars and discs have none."""
    return dataset_with(
        job, tmp_path, lambda row, shape: MARKUP if shape == "ring" else "wet" * (row >= 15)
    )


def test_each_value_gets_the_mean_over_its_own_classes(seasons):
    summary = visctx.evaluate(always_bar, seasons, classes=SHAPES, by="SEASON").to_dict()

    by = summary["by"]
    assert (by["column"], by["worst"]) == ("Season", MARKUP)
    assert [(v["value"], v["accuracy"], v["rows"], v["classes"]) for v in by["values"]] == [
        (MARKUP, 0, 15, 1),
        ("wet", 50, 20, 2),
        ("", 50, 10, 2),
    ]
    exact = stats.binomtest(0, 15).proportion_ci()
    assert by["values"][0]["high"] == pytest.approx(100 * exact.high)
    assert "different classes" in breakdown_in_words(summary)


def test_values_follow_the_rows_that_are_scored(seasons):
    evaluation = visctx.evaluate(
        lambda images, _: [[1, 0]] * len(images), seasons, classes=["ring", "disc"], by="season"
    )

    figures = [(v["value"], v["accuracy"], v["rows"]) for v in evaluation.breakdown["values"]]
    assert figures == [("wet", 0, 10), ("", 0, 5), (MARKUP, 100, 15)]


def test_values_with_the_same_classes_get_no_caveat_about_classes(job, tmp_path):
    dataset = dataset_with(job, tmp_path, lambda row, _: row < 15)

    summary = visctx.evaluate(always_bar, dataset, classes=SHAPES, by="season").to_dict()

    assert "different classes" not in breakdown_in_words(summary)
    assert "may be chance" in breakdown_in_words(summary)


def test_a_single_value_has_the_overall_figures_on_a_study_too(tmp_path):
    toys = visctx.render_dataset(tmp_path / "toys", classes=2, items=4, backgrounds=4, views=1)

    def guess(images, boxes):
        return np.random.default_rng(0).random((len(images), 2))

    summary = visctx.evaluate(guess, toys, classes=toys.classes, by="split").to_dict()

    (only,) = summary["by"]["values"]
    overall = [summary[key] for key in ("mean_class_accuracy", "low", "high", "rows")]
    assert [only[key] for key in ("accuracy", "low", "high", "rows")] == pytest.approx(overall)


def test_an_unknown_column_is_refused_before_any_scoring(job, seasons, tmp_path, cli):
    def never(images, boxes):
        raise AssertionError("The model was asked.")

    with pytest.raises(visctx.InputError, match=r"no column 'site'\. Choose label, .*, Season\."):
        visctx.evaluate(never, seasons, classes=SHAPES, by="site")
    outcome = cli("evaluate", job.model, seasons.folder, "--by", "site", "--out", tmp_path / "out")
    assert outcome.status and "Season" in outcome.err and not (tmp_path / "out").exists()


def test_the_page_and_the_spreadsheet_keep_values_as_text(seasons, tmp_path):
    out = tmp_path / "out"

    visctx.write_evaluation(visctx.evaluate(always_bar, seasons, classes=SHAPES, by="season"), out)

    page = (out / "index.html").read_text("utf-8")
    assert "The worst Season is =&lt;b&gt;dry&lt;/b&gt;, at 0.0%" in page and "<b>" not in page
    assert "<td>(empty)</td>" in page
    with (out / "accuracy-by-value.csv").open(newline="") as file:
        assert [row["value"] for row in csv.DictReader(file)] == [f"'{MARKUP}", "wet", ""]
    assert json.loads((out / "evaluation.json").read_text())["by"]["worst"] == MARKUP
    visctx.write_evaluation(visctx.evaluate(always_bar, seasons, classes=SHAPES), out)
    assert not (out / "accuracy-by-value.csv").exists()


def test_the_command_prints_the_lowest_values_and_the_json_has_all(job, tmp_path, cli):
    dataset = dataset_with(job, tmp_path, lambda row, _: f"week-{row}")
    arguments = "evaluate", job.model, dataset.folder, "--split", "all", "--by", "season"

    lines, by = cli(*arguments).out.splitlines(), cli(*arguments, "--json").json["by"]

    shown = [line.split()[0] for line in lines if line.startswith("week-")]
    assert len(by["values"]) == 45 and shown == [own["value"] for own in by["values"][:30]]
    assert any("lowest 30 of 45" in line for line in lines)


def test_of_thousands_of_values_only_those_with_mixed_answers_are_resampled():
    cells = np.array([str(k) for k in (*range(2000), 1999, 7)], dtype=object)
    rows, asked = np.arange(len(cells)), []

    def resample(values, places):
        asked.append(places.tolist())
        return np.array([values.mean()])

    by = accuracy_by_value(
        "site", cells, hits=rows < 1998, labels=rows % 2, groups=rows, resample=resample
    )

    assert asked == [[7, 2001]]
    assert (len(by["values"]), by["worst"]) == (2000, "1999")
    assert (by["values"][-1]["low"], by["values"][-1]["high"]) == pytest.approx((2.5, 100))


def test_every_resample_of_one_group_is_its_mean_over_classes():
    means = resampled_means(np.array([100.0, 0, 0, 100]), np.array([0, 0, 0, 1]), np.zeros(4), 0)

    assert means == pytest.approx(np.full(RESAMPLES, (100 / 3 + 100) / 2))
