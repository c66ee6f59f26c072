"""Judge the claims under both scalings, both Gists and three renderer seeds.

python experiments/sensitivity.py WORK [--seeds 1 2 3] [--out FILE.csv]

Each database has the paper's classes, items and backgrounds, in two views. An interrupted run goes
on from the cache.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

import visctx

VIEWS = 2


def verdicts(dataset: visctx.Dataset, scaling: str, gist: str) -> Iterator[dict[str, Any]]:
    """Yield each claim's verdict with its first contrast, and then figures without a claim."""
    both = f"hmax256+{gist}512"
    settings = visctx.Settings(
        experiments=["window", "shift", "p-context", "shuffled"],
        features=["hmax256", "hmax512", "hmax720", f"{gist}512", f"{gist}720", both],
        scaling=scaling,
    )
    summary = visctx.run_study(dataset, settings).to_dict()
    for claim in summary["claims"]:
        figures = {key: claim["contrasts"][0][key] for key in ("value", "low", "high")}
        yield {"what": f"claim {claim['number']}", "verdict": claim["verdict"], **figures}
    for name in ("ignoring_clutter", "context_itself"):
        part = summary["parts_of_gain"][0][name]
        yield {"what": name, "verdict": "not testable" if part.pop("not_testable") else "", **part}
    for row in summary["results"]:
        place = row["experiment"], row["test_set"], row["test_background"]
        if place == ("window", "learned-item", "uniform") and row["features"] in ("hmax256", both):
            what = "combination" if row["features"] == both else "hmax256"
            figures = {"value": row["accuracy"], "low": row["low"], "high": row["high"]}
            yield {"what": f"{what} on flat colours", "verdict": "", **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the databases")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("sensitivity.csv"))
    arguments, rows = parser.parse_args(), []
    for seed in arguments.seeds:
        dataset = visctx.render_dataset(arguments.work / f"seed{seed}", seed=seed, views=VIEWS)
        for scaling, gist in product(("block", "value"), ("gist", "salgist")):
            choices = {"scaling": scaling, "gist": gist, "seed": seed}
            rows += [choices | row for row in verdicts(dataset, scaling, gist)]
            pd.DataFrame(rows).round(2).to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
