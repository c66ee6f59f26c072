"""A study's report: one self-contained page, the tables behind it, and its figures."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from visctx import progress
from visctx.experiments.study import Study
from visctx.formats.tables import write_csv
from visctx.report.folder import write_figures, write_tables
from visctx.report.page import write_page
from visctx.report.study_figures import study_figures, title_of
from visctx.storage.atomic import claim_folder, write_json

KIND = "study"
_FIGURES = (
    "figure2",
    "figure3",
    "figure4",
    "figure5",
    "figure6",
    "window",
    "parts",
    "controls",
    "bound",
)


def write_report(study: Study, folder: Path | str) -> Path:
    """Write the report into a new folder, or over an earlier report, and return the page's path.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=4, backgrounds=4, views=1)
    >>> study = visctx.run_study(toys, visctx.Settings(experiments="window", features="gist256"))
    >>> visctx.write_report(study, "report").name
    'index.html'
    """
    folder, summary = Path(folder), study.to_dict()
    claim_folder(folder, KIND)
    with progress.task("Writing the report", len(study.scores.outcomes)) as advance:
        figures = write_figures(folder, study_figures(study), _FIGURES, ("png", "pdf"))
        write_csv(folder / "trials.csv", _counted(study.trials(), advance))
    write_tables(folder, _tables(study))
    write_json(folder / "results.json", summary)

    page = folder / "index.html"
    rows = {name: [r for r in study.results if r["experiment"] == name] for name in study.pairs}
    parts = {"figures": figures, "rows": rows, "title_of": title_of, "study": summary}
    parts["obstacles"] = _obstacles(summary["parts_of_gain"])
    write_page(page, "study.html", title=study.plan.settings.title, **parts)
    return page


def _obstacles(parts_of_gain: list[dict[str, Any]]) -> list[str]:
    """Return each reason for which a part of the gain is not testable, once."""
    names = "gain", "ignoring_clutter", "context_itself"
    reasons = (row[name]["not_testable"] for row in parts_of_gain for name in names)
    return list(dict.fromkeys(filter(None, reasons)))


def _counted(
    parts: Iterator[pd.DataFrame], advance: Callable[[int], None]
) -> Iterator[pd.DataFrame]:
    for part in parts:
        yield part
        advance(int(part["draw"].iloc[0] == 0))


def _tables(study: Study) -> dict[str, pd.DataFrame]:
    summary = study.to_dict()
    claims = [
        {
            "claim": claim["claim"],
            "verdict": claim["verdict"],
            **contrast,
            "reason": claim["reason"],
        }
        for claim in summary["claims"] + summary["repeats"]
        for contrast in claim["contrasts"]
    ]
    confusion = [
        {key: row[key] for key in ("features", "test_set", "test_background", "p_context")}
        | {
            "truth": truth,
            **{f"as {name}": n for name, n in zip(summary["classes"], counts, strict=True)},
        }
        for row in study.results
        for truth, counts in zip(summary["classes"], row.get("matrix", ()), strict=False)
    ]
    return {
        "parts-of-gain": pd.json_normalize(summary["parts_of_gain"], sep="_"),
        "differences": pd.DataFrame(summary["differences"]),
        "results": study.to_pandas(),
        "claims": pd.DataFrame(claims),
        "anova": pd.DataFrame(summary["anova"]),
        "confusion": pd.DataFrame(confusion),
        "bound": pd.DataFrame(summary.get("bound", {}).get("classes")),
    }
