import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.preprocessing import FunctionTransformer

import visctx
from tests.images import class_folders
from visctx import InputError, Settings
from visctx.classify.search import Folds
from visctx.datasets.drawn import DrawnImage
from visctx.datasets.perturbations import PERTURBATIONS, perturb
from visctx.experiments import runner
from visctx.experiments.design import Design, TestCondition
from visctx.experiments.settings import EXPERIMENTS, read_settings

SMALL = Settings(
    experiments=("window", "p-context"),
    features=("hmax128", "gist256", "hmax128+gist256"),
    p_context=(0, 50, 100),
    draws=2,
    patches=8,
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return visctx.render_dataset(
        tmp_path_factory.mktemp("drawn"), classes=3, items=4, backgrounds=8, views=1
    )


def test_draws_have_the_papers_size_and_only_learned_items_and_backgrounds(full):
    table = full.dataset.table
    new = table[table["split"] == "all-new"]
    for p_context in (0, 10, 70, 100):
        rows = table.iloc[full.draw(p_context, 3)]
        in_context = (rows["background_kind"] == "context").groupby(rows["label"])

        assert rows.index.is_unique and (in_context.size() == 360).all()
        assert (in_context.sum() == round(3.6 * p_context)).all()
        assert not any(set(rows[column]) & set(new[column]) for column in ("item", "background"))
    assert not np.array_equal(full.draw(50, 0), full.draw(50, 1))


def test_nothing_new_reaches_the_dictionary_the_scaler_the_choice_of_c_or_the_svm(
    dataset, monkeypatch
):
    """Whatever is learned stays the same, bit for bit, when the other images turn to noise."""
    load, fit = DrawnImage.load, runner.fit_classifiers

    def learned(spoiled):
        record = []

        def spy(*arguments, **options):
            classifiers = fit(*arguments, **options)
            for classifier in classifiers:
                # The scaled HMAX values depend on the dictionary and on the scaler.
                record.extend(block.vectors.tobytes() for block in classifier.blocks)
                record.append(classifier.hyperparameters)
                record.append(classifier.solution.coefficients.tobytes())
            return classifiers

        noise = np.random.default_rng(0).integers(256, size=(720, 960, 3), dtype=np.uint8)
        images = {dataset.samples.images[row] for row in spoiled}
        monkeypatch.setattr(
            DrawnImage, "load", lambda self: noise if self in images else load(self)
        )
        monkeypatch.setattr(runner, "fit_classifiers", spy)
        study = visctx.run_study(dataset, SMALL, engine=visctx.Engine(cache=None))
        return record, [row["accuracy"] for row in study.results]

    train = dataset.rows("train")
    plain, without_tests = learned([]), learned(np.setdiff1d(dataset.rows("all"), train))

    assert plain[0] == without_tests[0] and plain[1] != without_tests[1]
    assert plain[0] != learned(train[:1])[0]


def test_an_interrupted_study_trains_only_what_is_left_and_gives_the_same(dataset, monkeypatch):
    fit, draws = runner.fit_classifiers, []

    def run(stop_after=None, study=SMALL, **settings):
        def counted(*arguments, **options):
            if len(draws) == stop_after:
                raise KeyboardInterrupt
            draws.append(options["known"])
            return fit(*arguments, **options)

        draws.clear()
        monkeypatch.setattr(runner, "fit_classifiers", counted)
        engine = visctx.Engine(**settings)
        summary = visctx.run_study(dataset, study, engine=engine).to_dict()
        return summary, len(draws), engine.tally["computed"]

    expected, all_draws, computed = run(cache=None)
    with pytest.raises(KeyboardInterrupt):
        run(stop_after=3, jobs=1)

    assert all_draws == 4 and computed > 0
    assert run(jobs=2) == (expected, 2, 0)  # both draws of the condition that was cut short
    assert run() == (expected, 0, 0)
    assert run(study=replace(SMALL, draws=3))[1:] == (1, 0)
    assert None not in draws[0]  # a further draw takes its hyperparameters from the cache


def test_the_whole_report(dataset, cli, tmp_path):
    (tmp_path / "all.toml").write_text(
        f"dataset = '{dataset.folder}'\nexperiments = {list(EXPERIMENTS)}\npatches = 8\ndraws = 2\n"
        "Features = 'hmax256, hmax128, gist512, gist256, HMAX256 + gist512'\n"
        "p-context = [0, 10, 100]\n"
        "permutations = 19"
    )
    out = tmp_path / "out"

    result = cli("experiment", "run", tmp_path / "all.toml", "--out", out, "--json").json

    assert all(claim["contrasts"] for claim in result["claims"]) and len(result["claims"]) == 8
    assert len(result["repeats"]) == 2 and len(result["bound"]["classes"]) == 3
    trials, keys = (
        pd.read_csv(out / "trials.csv"),
        ["features", "test_set", "test_background", "p_context", "shift", "level", "variant"],
    )
    hits = (
        (trials["truth"] == trials["prediction"])
        .groupby([trials[k] for k in keys] + [trials["control"].fillna("")])
        .mean()
    )
    for row in result["results"]:
        assert row["draws"][0] == pytest.approx(
            100 * hits[(*(row[k] for k in keys), row["control"] or "")]
        )
    assert result["results"][0]["published"] == 39.36
    test = next(t for t in result["anova"] if t["contrast"] == "hmax128 against hmax256")
    curves = [
        r
        for r in result["results"]
        if (r["experiment"], r["test_set"], r["test_background"])
        == ("p-context", "all-new", "context")
    ]
    samples = [
        np.concatenate([np.resize(r["draws"], 2) for r in curves if r["features"] == f])
        for f in ("hmax128", "hmax256")
    ]
    assert test["F"] == pytest.approx(stats.ttest_ind(*samples).statistic ** 2)
    page = (out / "index.html").read_text(encoding="utf-8")
    assert len(re.findall('src="data:image/png', page)) == len(list(out.glob("*.pdf"))) == 9
    assert 2 <= len(result["findings"]) <= 3
    assert page.index("context itself") < page.index("<h2>")
    assert "http" not in re.sub(r'data:[^"]*|http-equiv', "", page)

    cli("experiment", "window", dataset.folder, "--features", "gist256", "--out", out)
    assert not (out / "figure3.png").exists() and not (out / "claims.csv").exists()


def test_controls_change_what_they_say_and_nothing_else(dataset):
    design, main_test = Design(dataset, 0), TestCondition("all-new", "context")

    def first(**change):
        samples = design.samples(replace(main_test, **change))
        return samples.window(0, samples.images[0].load(), 512).astype(int)

    plain, middle = first(), np.s_[128:384, 128:384]
    for control in ("no-object", "blur", "noise"):
        difference = np.abs(first(control=control, level=8) - plain)
        assert difference[middle].sum() == difference.sum() > 0
    assert np.ptp(first(control="no-surround")[:128]) == 0
    np.testing.assert_array_equal(first(shift=20)[:, :-20], plain[:, 20:])
    owners = dict(zip(dataset.column("background"), dataset.column("label"), strict=True))
    moved = design.samples(replace(main_test, control="incongruent")).images
    assert all(not image.item.startswith(owners[image.background]) for image in moved)


def test_a_new_perturbation_never_shares_cached_features_with_the_original(dataset, monkeypatch):
    monkeypatch.setitem(PERTURBATIONS, "new", lambda samples, level, seed: samples)

    perturbed = perturb(dataset.samples, "new", level=0, seed=0)

    assert not set(perturbed.window_keys) & set(dataset.samples.window_keys)


def test_an_ordinary_dataset_runs_what_it_can_and_explains_the_rest(cli, tmp_path):
    folder = visctx.import_dataset(class_folders(tmp_path / "in"), tmp_path / "set").folder
    options = (
        "--features",
        "hog64+gist64",
        "--permutations",
        19,
        "--out",
        tmp_path / "out",
        "--json",
    )

    for name in ("window", "confusion", "bound"):
        row = cli("experiment", name, folder, *options).json["results"][0]
        assert (row["test_set"], row["test_background"], row["p_context"], row["accuracy"]) == (
            "test",
            "context",
            100,
            100,
        )
    for name in ("shift", "p-context", "controls"):
        outcome = cli("experiment", name, folder, *options)
        assert outcome.status == 1 and "dataset compose" in outcome.err


def test_any_transformer_can_take_a_role(dataset):
    means = FunctionTransformer(lambda X: np.mean(X, axis=(1, 2)))
    settings = replace(SMALL, experiments=["confusion"], features=["hog128+mean"])

    results = visctx.run_study(dataset, settings, extractors={"mean": (means, 512)}).to_pandas()

    assert set(results["features"]) == {"hog128+mean", "hog128", "mean"}


def test_evaluate_resamples_the_backgrounds_of_a_study(full):
    """A model that is right on some backgrounds, whatever the item, is far from certain."""
    evaluation = visctx.evaluate(
        lambda images, boxes: np.zeros((len(images), 2)),
        visctx.render_dataset(full.dataset.folder.parent / "two", classes=2, views=1),
        classes=["car", "plane"],
    )
    on_map = np.char.find(evaluation.samples.boxes.columns["background"].astype(str), "map") > 0
    by_background = np.eye(2)[np.where(on_map, evaluation.true_class, 1 - evaluation.true_class)]
    always = replace(evaluation, scores=np.eye(2)[evaluation.true_class])

    lead = always.compare(replace(evaluation, scores=by_background))

    assert lead["value"] == 50 and lead["high"] - lead["low"] > 30


@pytest.mark.parametrize("p_context", [0, 30, 100])
def test_folds_hold_out_backgrounds_as_well_as_items(full, p_context):
    rows, table = full.draw(p_context, 0), full.dataset.table
    background_fold = full.background_folds(rows, shuffled=False)

    folds = Folds.crossed(full.labels[rows], full.groups[rows], background_fold, 0)

    assert sorted(folds.held_out) == list(range(len(rows)))
    for training, held_out in folds.pairs:
        learned, tested = table.iloc[rows[training]], table.iloc[rows[held_out]]
        assert learned["label"].nunique() == 10
        assert not any(set(learned[name]) & set(tested[name]) for name in ("item", "background"))


def test_a_single_learned_background_cannot_be_held_out(tmp_path):
    design = Design(visctx.render_dataset(tmp_path, classes=2, backgrounds=4, views=1), 0)

    assert (design.background_folds(design.training_rows, shuffled=False) == -1).all()


def test_feature_sets_are_compared_by_paired_differences(dataset):
    summary = visctx.run_study(dataset, replace(SMALL, experiments="window")).to_dict()

    accuracy = {(r["features"], r["test_set"], r["test_background"]): r for r in summary["results"]}
    assert len(summary["differences"]) == 2 * 6
    for row in summary["differences"]:
        one, other = (
            accuracy[row[key], row["test_set"], row["test_background"]]["accuracy"]
            for key in ("features", "minus")
        )
        assert row["value"] == pytest.approx(one - other) and row["low"] <= row["high"]


def test_value_scaling_is_an_option_with_results_of_its_own(dataset, cli, tmp_path):
    def gammas(*scaling):
        options = "--features", "gist256", "--out", tmp_path / "out", "--json"
        return cli("experiment", "window", dataset.folder, *scaling, *options).json["results"][0][
            "gamma"
        ]

    # Gamma is about one over the summed variances: 1 under block scaling, and 544 under the other.
    assert gammas() == gammas("--scaling", "block") > 5 * gammas("--scaling", "value")


def test_the_shipped_files_cover_the_paper():
    paths = sorted((Path(__file__).parents[2] / "experiments").glob("*.toml"))

    found = {path.stem: read_settings(path)[0] for path in paths}

    assert set(found) == {
        "study",
        *(f"table{k}" for k in (1, 2, 3)),
        *(f"figure{k}" for k in range(2, 7)),
    }
    assert found["study"] == Settings(experiments=EXPERIMENTS)


VALUES = st.recursive(
    st.integers(-5, 200) | st.booleans() | st.text("ab1+, ", max_size=5), st.lists, max_leaves=4
)


@given(
    st.dictionaries(
        st.sampled_from([*vars(SMALL), "dataset", "render", "draw"]), VALUES, max_size=3
    )
)
def test_any_toml_gives_settings_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzz.toml"
    content = {"experiments": "window", **content}
    path.write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in content.items()))

    try:
        assert read_settings(path)[0].sets
    except InputError as error:
        assert "fuzz.toml" in str(error)
