"""The public image sets of datasets/README.md, imported as the manual's figures need them."""

from pathlib import Path

import visctx


def import_set(data: Path, work: Path, name: str, seed: int = 0) -> visctx.Dataset:
    source, options = data / name, {"test_fraction": 0.4} if name == "caltech101" else {}
    if name == "vhr10":
        source, options = source / "annotations.json", {"groups": source / "groups.csv"}
    elif name in ("wildlife", "coco800"):
        source /= "data.yaml" if name == "wildlife" else "annotations.json"
    return visctx.import_dataset(source, work / f"{name}-{seed}", seed=seed, **options)
