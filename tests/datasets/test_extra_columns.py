import json

import pytest

import visctx
from tests.datasets.test_import import write_coco
from tests.formats.samples import write
from tests.images import scenes, write_manifest
from visctx import import_dataset
from visctx.datasets.manifest import COLUMNS


def with_columns(root, header, cells):
    """A manifest of 12 objects, each followed by the same further cells."""
    first, *lines = (
        write_manifest(root / "a.csv", scenes(root / "images", 4)).read_text().split("\n")
    )
    return write(root / "b.csv", "\n".join([f"{first},{header}", *(f"{x},{cells}" for x in lines)]))


def extras(dataset):
    return dataset.table.drop(columns=list(COLUMNS), errors="ignore").iloc[0].to_dict()


def test_further_columns_stay_text_and_change_nothing_else(tmp_path):
    cells = '007,NA,=1+1,"été,\n""2""",x,y,,z'
    source = with_columns(tmp_path, "Plot,region,=sum,Notes,digest,plot,empty,", cells)

    dataset = import_dataset(source, tmp_path / "set")

    assert extras(dataset) == {
        "Plot": "007",
        "region": "NA",
        "=sum": "=1+1",
        "Notes": 'été,\n"2"',
        "digest": "x",
        "plot_2": "y",
    }
    stored = (dataset.folder / "manifest.csv").read_text("utf-8")
    assert ",'=sum," in stored and ",'=1+1," in stored
    plain = import_dataset(tmp_path / "a.csv", tmp_path / "plain").table
    assert dataset.table[list(plain)].equals(plain)
    again = import_dataset(dataset.folder / "manifest.csv", tmp_path / "again")
    assert extras(again) == extras(dataset)


def test_scalar_fields_of_coco_images_are_kept_apart_from_visctxs_own_columns(tmp_path):
    rows = scenes(tmp_path / "images", 4)
    content = json.loads(write_coco(tmp_path, rows).read_text())
    for k, image in enumerate(content["images"]):
        image |= {"location": k, "label": "x", "source_label": "y", "Split": "old", "item": "z"}
        image |= {"night": True, "heat": 2.5, "tags": ["a"], "date": None, "note": "a\0\ud800"}
    content["images"][2]["season"] = "dry"

    dataset = import_dataset(write(tmp_path / "a.json", json.dumps(content)), tmp_path / "set")

    assert extras(dataset) == {
        "source_label_2": "x",
        "source_label": "y",
        "source_Split": "old",
        "source_item": "z",
        "night": "true",
        "heat": "2.5",
        "note": "a\ufffd\ufffd",
        "season": "",
    }
    assert dataset.table["season"].tolist() == [""] * 6 + ["dry"] * 3 + [""] * 3
    assert dataset.table["label"].tolist() == [label for _, label, _ in rows]
    assert dataset.table["location"].tolist() == list("000111222333")


def test_a_table_of_features_has_no_extra_columns(tmp_path):
    dataset = import_dataset(with_columns(tmp_path, "file,season", "x,dry"), tmp_path / "set")

    table = visctx.extract(dataset, features="gist256").table

    assert list(table) == ["file", "label", "group", "split", "xmin", "ymin", "xmax", "ymax"]


@pytest.mark.parametrize(("count", "warns"), [(100, False), (101, True)])
def test_at_most_a_hundred_extra_columns_are_kept(tmp_path, caplog, count, warns):
    header = ",".join(f"v{k}" for k in range(count))

    dataset = import_dataset(with_columns(tmp_path, header, header), tmp_path / "set")

    assert len(extras(dataset)) == 100
    assert ("from 'v100' on are not kept" in caplog.text) == warns
