"""Copy the results of studies here, and rewrite the tables in README.md from all that are here.

python experiments/publish.py rendered=REPORT composed-vhr10=REPORT ...
"""

import shutil
import sys
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
MARK = "<!-- publish.py writes what follows. -->"
STUDIES = ("rendered", "composed-vhr10", "composed-vhr10-no-vehicle")
TABLES = ("results", "claims", "parts-of-gain", "differences", "anova", "bound")
FIGURES = ("figure3", "figure4", "parts", "controls")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def with_interval(value: float, low: float, high: float) -> str:
    return f"{value:z.1f} ({low:z.1f} to {high:z.1f})"


def parts_of_gain(studies: list[str]) -> str:
    rows = []
    for name in studies:
        for row in pd.read_csv(HERE / name / "parts-of-gain.csv").to_dict("records"):
            if row["test_set"] != "all-new":
                continue
            trained = [
                f"{row[key]:.1f}" + "†" * (key in str(row["collapsed"]))
                for key in ("trained_on_flat", "trained_shuffled", "trained_congruent")
            ]
            parts = [
                with_interval(*(row[f"{part}_{key}"] for key in ("value", "low", "high")))
                + "†" * pd.notna(row[f"{part}_not_testable"])
                for part in ("ignoring_clutter", "context_itself")
            ]
            rows.append([name, row["features"], *trained, *parts])
    trainings = ["Trained on flat colours", "On shuffled maps", "On congruent maps"]
    return table(["Database", "Features", *trainings, "Ignoring clutter", "Context itself"], rows)


def verdicts(studies: list[str]) -> str:
    cells: dict[str, list[str]] = {}
    for name in studies:
        for claim, rows in pd.read_csv(HERE / name / "claims.csv").groupby("claim", sort=False):
            parts = [with_interval(row.value, row.low, row.high) for row in rows.itertuples()]
            verdict = rows["verdict"].iloc[0]
            cells.setdefault(claim, ["; ".join(rows["name"])]).append(
                f"**{verdict}**: {'; '.join(parts)}"
            )
    rows = [
        [claim if claim.startswith("Claim") else f"{number}. {claim}", *own]
        for number, (claim, own) in enumerate(cells.items(), 1)
    ]
    return table(["Claim", "Contrasts that it says are positive", *studies], rows)


def sensitivity() -> str:
    """Give each claim's verdicts and each figure's values, seed by seed."""
    results = pd.read_csv(HERE / "sensitivity.csv", keep_default_na=False)
    is_claim = results["what"].str.startswith("claim")
    figures = results["value"].map("{:z.1f}".format) + results["verdict"].map(
        lambda verdict: "†" * bool(verdict)
    )
    results["cell"] = results["verdict"].where(is_claim, figures)
    results["choice"] = results["scaling"] + " scaling, `" + results["gist"] + "`"

    def joined(cells: pd.Series) -> str:
        return f"{cells.iloc[0]} (all)" if cells.nunique() == 1 else ", ".join(cells)

    wide = results.pivot_table("cell", "what", "choice", aggfunc=joined, sort=False)
    rows = [[what.replace("_", " ").capitalize(), *cells] for what, *cells in wide.itertuples()]
    return table(["", *wide.columns], rows)


def accuracies(name: str) -> str:
    lines: dict[str, dict[str, str]] = {}
    for row in pd.read_csv(HERE / name / "results.csv").itertuples():
        if row.experiment == "window" or row.shift:
            column = f"shifted {row.shift}" if row.shift else row.features
            cell = f"{row.accuracy:.1f}" + "†" * row.collapsed
            cell += f" ({row.published:.1f})" * (name == "rendered")
            lines.setdefault(f"{row.test_set}, {row.test_background}", {})[column] = cell
    header = ["Test set", *next(iter(lines.values()))]
    return table(header, [[test, *cells.values()] for test, cells in lines.items()])


def bounds(studies: list[str]) -> str:
    keys = ["baseline", "offered", "chance", "gain_beyond_chance", "achieved"]
    rows = []
    for name in studies:
        classes = pd.read_csv(HERE / name / "bound.csv")
        significant = f"{(classes['q_value'] <= 0.05).sum()} of {len(classes)}"
        rows.append([name, *(f"{value:z.1f}" for value in classes[keys].mean()), significant])
    return table(["Database", *(f"`{key}`" for key in keys), "Significant classes"], rows)


def main() -> None:
    for name, _, folder in (argument.partition("=") for argument in sys.argv[1:]):
        (HERE / name).mkdir(exist_ok=True)
        for file in [f"{stem}.csv" for stem in TABLES] + [f"{stem}.png" for stem in FIGURES]:
            shutil.copy(Path(folder, file), HERE / name / file)
    studies = [name for name in STUDIES if (HERE / name).is_dir()]
    parts = ["## Clutter or context?", parts_of_gain(studies)] if studies else []
    parts += ["## The claims", verdicts(studies)] if studies else []
    parts += ["## Sensitivity, at renderer seeds 1, 2 and 3", sensitivity()]
    for name in studies:
        brackets = ", with the paper's values in brackets" * (name == "rendered")
        parts += [f"## Tables 1 to 3: {name}{brackets}"]
        parts += [accuracies(name), f"![Figure 3]({name}/figure3.png)"]
    parts += ["## The bound on what context adds to HMAX", bounds(studies)] if studies else []
    introduction = (HERE / "README.md").read_text("utf-8").partition(MARK)[0]
    (HERE / "README.md").write_text("\n\n".join([introduction + MARK, *parts]) + "\n", "utf-8")


main()
