"""Copy the current results of studies here, and rewrite the tables in README.md from them.

python experiments/publish.py rendered=REPORT composed-vhr10=REPORT ...
"""

import json
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).parent
MARK = "<!-- publish.py writes what follows. -->"
FILES = ("results.csv", "claims.csv", "anova.csv", "bound.csv", "figure3.png", "controls.png")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def verdicts(studies: dict[str, dict]) -> str:
    def cell(claim: dict) -> str:
        parts = ["{value:.1f} ({low:.1f} to {high:.1f})".format(**c) for c in claim["contrasts"]]
        return f"**{claim['verdict']}**: {'; '.join(parts)}"

    columns = [study["claims"] + study["repeats"] for study in studies.values()]
    rows = [
        [f"{row[0].get('number')}. " * ("number" in row[0]) + row[0]["claim"], *map(cell, row)]
        for row in zip(*columns, strict=True)
    ]
    return table(["Claim", *studies], rows)


def accuracies(study: dict, with_paper: bool) -> str:
    lines: dict[str, dict[str, str]] = {}
    for row in study["results"]:
        if row["experiment"] == "window" or row["shift"]:
            column = f"shifted {row['shift']}" if row["shift"] else row["features"]
            cell = f"{row['accuracy']:.1f}" + f" ({row['published']:.1f})" * with_paper
            lines.setdefault(f"{row['test_set']}, {row['test_background']}", {})[column] = cell
    header = ["Test set", *next(iter(lines.values()))]
    return table(header, [[name, *cells.values()] for name, cells in lines.items()])


def bounds(studies: dict[str, dict]) -> str:
    keys = ("baseline", "offered", "chance", "gain_beyond_chance", "achieved", "share_achieved")
    rows = [[name, *(f"{own['bound'][k]:.1f}" for k in keys)] for name, own in studies.items()]
    return table(["Database", *(f"`{key}`" for key in keys)], rows)


def main() -> None:
    studies = {}
    for name, _, folder in (argument.partition("=") for argument in sys.argv[1:]):
        studies[name] = json.loads(Path(folder, "results.json").read_text("utf-8"))
        (HERE / name).mkdir(exist_ok=True)
        for file in FILES + ("figure4.png", "figure5.png") * (name == "rendered"):
            shutil.copy(Path(folder, file), HERE / name)
    parts = ["## The claims", verdicts(studies)]
    for k, (name, study) in enumerate(studies.items()):
        parts += [f"## Tables 1 to 3: {name}" + ", with the paper's values in brackets" * (k == 0)]
        parts += [accuracies(study, with_paper=k == 0), f"![Figure 3]({name}/figure3.png)"]
    parts += ["## The bound on what Gist adds to HMAX", bounds(studies)]
    introduction = (HERE / "README.md").read_text("utf-8").partition(MARK)[0]
    (HERE / "README.md").write_text("\n\n".join([introduction + MARK, *parts]) + "\n", "utf-8")


main()
