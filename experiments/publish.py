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
FILES = ("results.csv", "claims.csv", "anova.csv", "bound.csv", "figure3.png", "controls.png")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def verdicts() -> str:
    cells: dict[str, list[str]] = {}
    for name in STUDIES:
        for claim, rows in pd.read_csv(HERE / name / "claims.csv").groupby("claim", sort=False):
            parts = [f"{r.value:.1f} ({r.low:.1f} to {r.high:.1f})" for r in rows.itertuples()]
            verdict = rows["verdict"].iloc[0]
            cells.setdefault(claim, []).append(f"**{verdict}**: {'; '.join(parts)}")
    rows = [
        [claim if claim.startswith("Claim") else f"{number}. {claim}", *own]
        for number, (claim, own) in enumerate(cells.items(), 1)
    ]
    return table(["Claim", *STUDIES], rows)


def accuracies(name: str, with_paper: bool) -> str:
    lines: dict[str, dict[str, str]] = {}
    for row in pd.read_csv(HERE / name / "results.csv").itertuples():
        if row.experiment == "window" or row.shift:
            column = f"shifted {row.shift}" if row.shift else row.features
            cell = f"{row.accuracy:.1f}" + f" ({row.published:.1f})" * with_paper
            lines.setdefault(f"{row.test_set}, {row.test_background}", {})[column] = cell
    header = ["Test set", *next(iter(lines.values()))]
    return table(header, [[test, *cells.values()] for test, cells in lines.items()])


def bounds() -> str:
    keys = ["baseline", "offered", "chance", "gain_beyond_chance", "achieved"]
    rows = []
    for name in STUDIES:
        means = pd.read_csv(HERE / name / "bound.csv")[keys].mean()
        share = 100 * means["achieved"] / means["offered"]
        rows.append([name, *(f"{value:.1f}" for value in (*means, share))])
    return table(["Database", *(f"`{key}`" for key in (*keys, "share_achieved"))], rows)


def main() -> None:
    for name, _, folder in (argument.partition("=") for argument in sys.argv[1:]):
        for file in FILES + ("figure4.png", "figure5.png") * (name == "rendered"):
            shutil.copy(Path(folder, file), HERE / name / file)
    parts = ["## The claims", verdicts()]
    for k, name in enumerate(STUDIES):
        parts += [f"## Tables 1 to 3: {name}" + ", with the paper's values in brackets" * (k == 0)]
        parts += [accuracies(name, with_paper=k == 0), f"![Figure 3]({name}/figure3.png)"]
    parts += ["## The bound on what Gist adds to HMAX", bounds()]
    introduction = (HERE / "README.md").read_text("utf-8").partition(MARK)[0]
    (HERE / "README.md").write_text("\n\n".join([introduction + MARK, *parts]) + "\n", "utf-8")


main()
