"""What a study runs, given as arguments or as a TOML file."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from visctx.classify.scaling import check_scaling
from visctx.datasets.design import CONTEXT, UNIFORM
from visctx.errors import InputError, check_count
from visctx.formats.files import MAX_SMALL_BYTES, read_text

EXPERIMENTS = ("window", "shift", "p-context", "confusion", "shuffled", "controls", "bound")
PAPER_SETS = ("hmax256", "hmax512", "hmax720", "gist512", "gist720", "hmax256+gist512")
BACKBONE_SETS = ("backbone256", "backbone512", "backbone720", "backbone256+backbone512")
_COUNTS = {
    "draws": (1, 1000),
    "permutations": (0, 100_000),
    "patches": (4, 100_000),
    "seed": (0, 2**32 - 1),
}
_WHOLE = re.compile(r"-?[0-9]{1,10}")

FeatureSet = tuple[str, ...]  # feature names, concatenated in this order


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a study runs. The defaults are those of Marat & Itti (2012).

    A list can also be given as text with commas.

    Parameters
    ----------
    experiments
        Any of window, shift, p-context, confusion, shuffled, controls and bound.
    features
        Feature sets, with ``+`` inside a combination. The first combination gives the roles: its
        first part is the tight feature, on the object, and the rest is the wide one.
    backbone
        The network of features such as ``backbone256``: a name on the Hugging Face hub, or a
        folder. With one, such features take the place of the paper's by default.
    scaling
        "block" divides all of a feature's values by one number, and "value" standardises each.
    p_context
        Percentages of training images in context.
    draws
        Random training sets for each percentage between 0 and 100.
    shifts
        Pixels by which test windows are moved to the right.
    test_backgrounds
        "context", "uniform" or both.
    figures
        Which of the paper's confusion figures, 5 and 6, to draw.
    permutations
        Shuffles of the context in the experiment ``bound``.
    patches
        The size of the HMAX dictionary.

    Examples
    --------
    >>> import visctx
    >>> visctx.Settings(experiments="shift", shifts="10, 40").shifts
    (10, 40)
    """

    experiments: Sequence[str] = EXPERIMENTS[:4]
    features: Sequence[str] = PAPER_SETS
    backbone: str | None = None
    scaling: str = "block"
    p_context: Sequence[int] = tuple(range(0, 101, 10))
    draws: int = 10
    shifts: Sequence[int] = (20,)
    test_backgrounds: Sequence[str] = (CONTEXT, UNIFORM)
    figures: Sequence[int] = (5, 6)
    permutations: int = 999
    patches: int = 1000
    seed: int = 0
    title: str = "Object classification in context"

    def __post_init__(self) -> None:
        if self.backbone is not None:
            object.__setattr__(self, "backbone", str(self.backbone))
            if self.features in (PAPER_SETS, list(PAPER_SETS)):
                object.__setattr__(self, "features", BACKBONE_SETS)
        choices: dict[str, Any] = {
            "experiments": EXPERIMENTS,
            "features": None,
            "p_context": range(101),
            "shifts": range(-360, 361),
            "test_backgrounds": (CONTEXT, UNIFORM),
            "figures": (5, 6),
        }
        for name, allowed in choices.items():
            object.__setattr__(self, name, _listed(name, getattr(self, name), allowed))
        object.__setattr__(self, "scaling", check_scaling(str(self.scaling).strip().lower()))
        for name, (low, high) in _COUNTS.items():
            check_count(name, getattr(self, name), low, high)

    @property
    def sets(self) -> list[FeatureSet]:
        return list(dict.fromkeys(tuple(entry.split("+")) for entry in self.features))

    @property
    def combined(self) -> FeatureSet | None:
        return next((names for names in self.sets if len(names) > 1), None)

    @property
    def trio(self) -> list[FeatureSet]:
        """The combination, its tight feature and its wide one; without one, all the sets."""
        both = self.combined
        return [both, both[:1], both[1:]] if both else self.sets

    def family(self, single: FeatureSet) -> list[FeatureSet]:
        """Return the single features that have this one's extractor, tightest window first."""

        def parts(name: str) -> tuple[str, int]:
            kind = name.rstrip("0123456789")
            return kind, int(name[len(kind) :] or 0)

        kind = parts(single[0])[0]
        alike = [names for names in self.sets if len(names) == 1 and parts(names[0])[0] == kind]
        return sorted(alike, key=lambda names: parts(names[0]))


def _listed(name: str, given: Any, allowed: Any) -> tuple:
    """Return a list, or text with commas, as a tuple of distinct values from `allowed`."""
    if isinstance(given, str):
        given = re.sub(r"\s*\+\s*", "+", given).replace(",", " ").split()
    values = list(given) if isinstance(given, list | tuple | range) else [given]
    values = [v.lower().replace(" ", "") if isinstance(v, str) else v for v in values]
    values = [int(v) if isinstance(v, str) and _WHOLE.fullmatch(v) else v for v in values]
    for value in values or [None]:
        fits = isinstance(value, str) if allowed is None else value in allowed
        if not fits or isinstance(value, bool):
            if isinstance(allowed, range):
                fix = f"whole numbers from {allowed[0]} to {allowed[-1]}"
            else:
                fix = ", ".join(map(str, allowed or ["names such as hmax256+gist512"]))
            raise InputError(f"{name} has {value!r}. Give one or more of: {fix}.")
    return tuple(dict.fromkeys(v if isinstance(v, str) else int(v) for v in values))


def sets_for_windows(windows: str, *, has_backbone: bool) -> list[str]:
    """Name HMAX and Gist, or else the backbone, on each of these windows, and the combination."""
    sides = _listed("windows", windows, range(64, 4097))
    kinds, sets = (["backbone"], BACKBONE_SETS) if has_backbone else (["hmax", "gist"], PAPER_SETS)
    return [f"{kind}{side}" for kind in kinds for side in sides] + [sets[-1]]


def read_settings(path: Path) -> tuple[Settings, Path | dict[str, Any]]:
    """Return a TOML file's settings, and its `dataset` or the size of the database to render."""
    try:
        given = tomllib.loads(read_text(path, MAX_SMALL_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. "
            "Put text in quotes, and Windows paths in single ones."
        ) from None
    try:
        given = _known(given, [*(field.name for field in fields(Settings)), "dataset", "render"])
        if "experiments" not in given:
            raise InputError(
                'It names no experiments. Add a line such as experiments = ["window"].'
            )
        given |= {k: int(v) for k, v in given.items() if k in _COUNTS and _WHOLE.fullmatch(str(v))}
        dataset, size = given.pop("dataset", None), given.pop("render", {})
        if not isinstance(size, dict) or not isinstance(dataset, str | None) or (dataset and size):
            raise InputError('Give either dataset = "folder" or a [render] table.')
        size = _known(size, ["seed", "classes", "items", "backgrounds", "views"])
        if (path.parent / str(given.get("backbone"))).is_dir():
            given["backbone"] = path.parent / str(given["backbone"])
        return Settings(**given), path.parent / dataset.replace("\\", "/") if dataset else size
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _known(table: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    spelled = {key.lower().replace("-", "_"): value for key, value in table.items()}
    for key in spelled.keys() - keys:
        close = get_close_matches(key, keys, 1)
        fix = f"Is it '{close[0]}'?" if close else f"The keys are {', '.join(keys)}."
        raise InputError(f"The key '{key}' is unknown. {fix}")
    return spelled
