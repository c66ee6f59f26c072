import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import visctx
from tests.images import SHAPES, class_folders, picture, save, scenes, write_manifest
from visctx import InputError, import_dataset
from visctx.annotations.boxes import CORNERS
from visctx.annotations.masks import outline_mask
from visctx.formats.mask_images import read_mask
from visctx.metrics.folds import assign_parts, grouped_folds


def write_coco(root, rows, size=(300, 200)):
    files = sorted({file for file, _, _ in rows})
    content = {
        "images": [
            {"id": k, "file_name": f, "width": size[0], "height": size[1]}
            for k, f in enumerate(files)
        ],
        "categories": [{"id": 7 * k, "name": name} for k, name in enumerate(SHAPES)],
        "annotations": [
            {
                "id": k,
                "image_id": files.index(f),
                "category_id": 7 * SHAPES.index(s),
                "bbox": [a, b, c - a, d - b],
            }
            for k, (f, s, (a, b, c, d)) in enumerate(rows)
        ],
    }
    (root / "coco.json").write_text(json.dumps(content))
    return root / "coco.json"


def write_per_image(root, rows, folder, suffix, line, wrap="{}"):
    (root / folder).mkdir()
    for name in {file for file, _, _ in rows}:
        text = "\n".join(line(shape, *box) for file, shape, box in rows if file == name)
        (root / folder / name).with_suffix(suffix).write_text(wrap.format(text))
    return root


def write_voc(root, rows):
    def line(shape, *box):
        corners = "".join(
            f"<{tag}>{value}</{tag}>" for tag, value in zip(CORNERS, box, strict=True)
        )
        return f"<object><name>{shape}</name><bndbox>{corners}</bndbox></object>"

    return write_per_image(root, rows, "Annotations", ".xml", line, "<annotation>{}</annotation>")


def write_yolo(root, rows):
    def line(shape, a, b, c, d):
        return (
            f"{SHAPES.index(shape)} {(a + c) / 600} {(b + d) / 400} {(c - a) / 300} {(d - b) / 200}"
        )

    (root / "data.yaml").write_text(f"names: {list(SHAPES)}")
    return write_per_image(root, rows, "labels", ".txt", line)


def write_csv(root, rows):
    return write_manifest(root / "objects.csv", rows)


def write_spreadsheet(root, rows):
    lines = [
        f"{s.upper() if f == 's0.png' else s};images\\{f};{a},0;{b};{c - a};{d - b}"
        for f, s, (a, b, c, d) in rows
    ]
    text = "\r\n".join(["My objects;;", "", "Class;File Name;X;Y;Width;Height", *lines, ";;;;;"])
    (root / "objects.csv").write_text(text, encoding="utf-8-sig")
    return root / "objects.csv"


@pytest.mark.parametrize("write", [write_coco, write_voc, write_yolo, write_csv, write_spreadsheet])
def test_every_format_gives_the_same_objects_and_keeps_photographs_whole(tmp_path, write):
    rows = scenes(tmp_path / "in" / "images")

    dataset = import_dataset(write(tmp_path / "in", rows), tmp_path / "set")

    table = dataset.table
    found = zip(
        table["image"], table["label"], table[CORNERS].round(3).values.tolist(), strict=True
    )
    assert sorted(found) == sorted((f"../in/images/{f}", s, list(box)) for f, s, box in rows)
    assert (dataset.framing, dataset.splits) == ("box", {"train": 24, "test": 6})
    assert table.groupby("image")["split"].nunique().max() == 1


def test_class_folders_with_litter_still_open_after_a_move(tmp_path):
    root = class_folders(tmp_path / "old" / "photos", 5)
    save(root / "bar" / "Ünï cödé 1.JPG", picture("bar", 99), format="JPEG")
    for litter in (
        ".DS_Store",
        "bar/Thumbs.db",
        "bar/._0.jpg",
        "__MACOSX/bar/._1.png",
        "notes.txt",
    ):
        (root / litter).parent.mkdir(parents=True, exist_ok=True)
        (root / litter).write_text("not a picture")
    import_dataset(root, tmp_path / "old" / "set")

    shutil.move(tmp_path / "old", tmp_path / "new")
    dataset = visctx.Dataset.open(tmp_path / "new" / "set")

    assert (len(dataset), dataset.classes, dataset.framing) == (16, list(SHAPES), "whole")
    assert len(set(dataset.samples.digests())) == 16


def test_a_given_split_is_kept_except_for_copies_of_training_files(tmp_path, caplog):
    class_folders(tmp_path / "in" / "Train", 4)
    class_folders(tmp_path / "in" / "val", 2, first=4)
    (tmp_path / "in/val/disc").rename(tmp_path / "in/val/Disc")
    shutil.copy(tmp_path / "in/Train/bar/0.png", tmp_path / "in/val/bar/copy.png")

    dataset = import_dataset(tmp_path / "in", tmp_path / "set")

    assert dataset.splits == {"train": 13, "test": 6}
    assert "copy.png" in caplog.text and dataset.classes == list(SHAPES)


def test_a_class_may_be_called_train(tmp_path):
    root = class_folders(tmp_path / "in", 3)
    (root / "bar").rename(root / "train")

    assert import_dataset(root, tmp_path / "set").classes == ["disc", "ring", "train"]


@pytest.mark.parametrize("seed", range(4))
def test_groups_and_identical_files_chain_together(tmp_path, seed):
    root = class_folders(tmp_path / "in", 6)
    shutil.copy(root / "bar/0.png", root / "disc/twin.png")
    (tmp_path / "groups.csv").write_text(
        "File,Group\nbar/0.png,a\nring\\3.png,a\ndisc/twin.png,b\ndisc/1.png,b"
    )

    table = import_dataset(
        root, tmp_path / "set", groups=tmp_path / "groups.csv", test_fraction=0.5, seed=seed
    ).table

    chained = table[table["image"].str.contains("bar/0|ring/3|twin|disc/1")]
    assert len(chained) == 4 and chained["group"].nunique() == chained["split"].nunique() == 1


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1, max_size=80),
    st.integers(0, 9),
)
def test_no_group_straddles_a_fold_and_no_fold_is_empty(rows, seed):
    labels, groups = np.array(rows).T

    folds = grouped_folds(labels, groups, 5, seed)

    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    assert np.bincount(folds).min() > 0


def test_splits_are_stratified_and_depend_on_the_seed():
    labels = np.repeat([0, 1, 2], [200, 50, 2])
    first, second = (assign_parts(labels, np.arange(252), [0.8, 0.2], seed) for seed in (0, 1))

    assert np.bincount(labels, first).tolist() == [40, 10, 1]
    assert (first != second).any()


def test_boxes_drawn_on_the_stored_pixels_follow_the_exif_rotation(tmp_path):
    stored = np.zeros((200, 300, 3), np.uint8)
    stored[20:60, 30:130] = 255
    for orientation in (5, 6, 7, 8):
        exif = Image.Exif()
        exif[0x0112] = orientation
        save(tmp_path / f"{orientation}.png", stored, exif=exif)
    rows = [(f"{orientation}.png", "bar", (30, 20, 130, 60)) for orientation in (5, 6, 7, 8)]

    samples = import_dataset(write_coco(tmp_path, rows), tmp_path / "set").samples

    for row, own in enumerate(samples.images):
        inside = samples.window(row, own.load(), 0)
        assert inside.shape == (100, 40, 3) and inside.min() == 255


def test_boxes_outside_the_image_are_left_out_with_a_warning(tmp_path, caplog):
    rows = [
        *scenes(tmp_path / "images", 2),
        ("s0.png", "bar", (400, 10, 450, 60)),
        ("s0.png", "bar", (-9, 0, 40, 40)),
    ]

    assert len(import_dataset(write_csv(tmp_path, rows), tmp_path / "set")) == 7
    assert "objects.csv, line 8" in caplog.text


def test_bad_sources_get_one_message(tmp_path, cli):
    rows = scenes(tmp_path / "images", 2)
    broken = class_folders(tmp_path / "broken", 2)
    (broken / "bar/0.png").write_bytes(b"junk")
    save(broken / "ring/tiny.png", picture("ring", 0)[:9, :9])
    (tmp_path / "other.csv").write_text("image,label\nbroken/cat/1.png,cat")
    sources = {
        broken: r"(?s)0\.png is damaged.*tiny\.png is too small",
        tmp_path / "images": "has images but no labels",
        tmp_path / "absent": "does not exist",
        tmp_path / "other.csv": "line 2: the image broken/cat/1.png is not in",
        write_coco(tmp_path, rows, size=(600, 400)): "is 300 x 200, but .* says 600 x 400",
        write_csv(
            tmp_path, [("s0.png", "bar", (90, 90, 20, 20))]
        ): "line 2: the box has a negative size",
    }
    for source, cause in sources.items():
        with pytest.raises(InputError, match=cause):
            import_dataset(source, tmp_path / "set")
    assert not (tmp_path / "set").exists()

    refused = cli("dataset", "import", class_folders(tmp_path / "good", 2), tmp_path / "images")
    assert refused.status == 1 and "not a visctx dataset" in refused.err


def test_a_pattern_gives_the_four_splits_and_finds_the_flat_backgrounds(tmp_path, cli):
    drawn = visctx.render_dataset(tmp_path / "drawn", classes=2, items=4, backgrounds=4, views=1)
    for row, own in zip(drawn.table.itertuples(), drawn.samples.images, strict=True):
        name = (
            f"{row.label}-i{row.item[-2:]}-b{row.background.replace('-', '_')}-c00-r{row.view}.jpg"
        )
        save(tmp_path / "in" / name, own.load())

    pattern = "{class}-i{item}-b{background}-c{view}-r{view}"
    info = cli(
        "dataset", "import", tmp_path / "in", tmp_path / "set", "--pattern", pattern, "--json"
    ).json

    dataset = visctx.Dataset.open(tmp_path / "set")
    assert info["splits"] == drawn.splits and dataset.is_study and dataset.framing == "native"
    flat = dataset.table["background"].str.startswith("flat")
    assert (flat == (dataset.table["background_kind"] == "uniform")).all()

    table = dataset.table.copy()
    assert import_dataset(tmp_path / "set/manifest.csv", tmp_path / "again").splits == drawn.splits
    table.loc[table.index[table["split"] == "all-new"][0], "split"] = "train"
    table.to_csv(tmp_path / "set/leaky.csv", index=False)
    with pytest.raises(InputError, match="must be new"):
        import_dataset(tmp_path / "set/leaky.csv", tmp_path / "again")


def test_the_full_rendered_database_has_the_papers_size(tmp_path, cli):
    cli("dataset", "render", tmp_path / "set")

    info = cli("dataset", "info", tmp_path / "set", "--json").json

    assert (info["rows"], len(info["classes"])) == (28_800, 10)
    assert info["splits"] == dict.fromkeys(
        ["train", "all-new", "learned-item", "learned-background"], 7200
    )


def test_written_frames_are_the_drawn_ones_and_outlive_the_renderer(tmp_path):
    size = {"classes": 2, "items": 2, "backgrounds": 4, "views": 1}
    drawn = visctx.render_dataset(tmp_path / "set", write_images=True, **size)
    visctx.render_dataset(tmp_path / "bare", **size)
    for name in ("set", "bare"):
        header = json.loads((tmp_path / name / "dataset.json").read_text())
        header["recipe"]["version"] = 0
        (tmp_path / name / "dataset.json").write_text(json.dumps(header))

    stored = visctx.Dataset.open(tmp_path / "set").samples.images[0]

    assert stored.name.endswith(".png")
    np.testing.assert_array_equal(stored.load(), drawn.samples.images[0].load())
    with pytest.raises(InputError, match="pixels differ"):
        visctx.extract(tmp_path / "bare")


def test_a_dataset_carries_shapes_and_groups_to_its_samples(tmp_path):
    rows = scenes(tmp_path / "images", 2)
    coco = json.loads(write_coco(tmp_path, rows).read_text())
    coco["annotations"][4]["segmentation"] = [[10, 20, 40, 20, 40, 30, 10, 30]]
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    import_dataset(tmp_path / "coco.json", tmp_path / "set")

    samples = visctx.Dataset.open(tmp_path / "set").samples.take(np.array([4, 0, 5]))

    pixels, groups = samples.images[0].load(), samples.boxes.groups
    assert samples.boxes.labels.tolist() == [rows[k][1] for k in (4, 0, 5)]
    assert groups[0] == groups[2] != groups[1]
    assert samples.mask(0, pixels)[20:30, 10:40].all() and samples.mask(0, pixels).sum() == 300
    assert samples.mask(2, pixels) is None


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",", ";", "needs rows under the header label,group"),
        ("label", "class", "needs rows under the header label,group"),
        (",train", ",Train", 'row \\d+: split is "Train"'),
        (".0,", ".0x,", "row 1: xmin is"),
        ("s1.png,", "s1.png,,", "Expected 8 fields in line 5"),
    ],
)
def test_a_datasets_own_manifest_is_read_without_guessing(tmp_path, old, new, cause):
    dataset = import_dataset(write_csv(tmp_path, scenes(tmp_path / "images", 3)), tmp_path / "set")
    manifest = dataset.folder / "manifest.csv"
    manifest.write_text(manifest.read_text().replace(old, new))

    with pytest.raises(InputError, match=cause):
        visctx.Dataset.open(dataset.folder)


def test_run_length_masks_match_pycocotools():
    from pycocotools import mask as coco

    mask = picture("ring", 0, 90, 70)[..., 0] > 128
    counts = coco.encode(np.asfortranarray(mask))["counts"].decode()

    np.testing.assert_array_equal(outline_mask({"counts": counts}, 90, 70), mask)


@pytest.mark.parametrize("radius", [8, 25])
def test_polygon_masks_match_pycocotools(radius):
    from pycocotools import mask as coco

    angles = np.linspace(0, 2 * np.pi, 9)[:-1] + 0.3
    ring = (np.c_[np.cos(angles), np.sin(angles)] * radius + (50.3, 40.6)).ravel().tolist()
    rings = [ring, [2, 3, 12, 3, 12, 9, 2, 9]]
    expected = coco.decode(coco.merge(coco.frPyObjects(rings, 90, 70))).astype(bool)

    assert (outline_mask(rings, 90, 70) != expected).sum() <= 0.03 * expected.sum()


@pytest.mark.parametrize("colour", [0, 255])
def test_a_transparent_mask_is_its_opaque_part(tmp_path, colour):
    shape = picture("disc", 0)[..., 0] > 128
    layers = np.dstack([np.full(shape.shape, colour)] * 3 + [255 * shape]).astype(np.uint8)

    np.testing.assert_array_equal(read_mask(save(tmp_path / "a.png", layers)), shape)


def test_real_aerial_groups_never_straddle_and_every_class_is_near_its_share(real_data, tmp_path):
    root = real_data("vhr10")

    dataset = import_dataset(
        root / "annotations.json", tmp_path / "set", groups=root / "groups.csv"
    )

    listed = pd.read_csv(root / "groups.csv").set_index("file_name")["group"]
    groups = dataset.table["image"].str[-7:].map(listed)
    assert len(dataset) == 3112 and dataset.table.groupby(groups)["split"].nunique().max() == 1
    shares = dataset.counts()["test"] / dataset.counts().sum(axis=1)
    assert shares.between(0.17, 0.23).all()


def test_cut_outs_with_mask_images_compose_on_flat_colours(real_data, tmp_path, cli):
    cli(
        "dataset",
        "import",
        real_data("eth80"),
        tmp_path / "eth",
        "--pattern",
        "{class}/{item}-090-{view}",
    )

    info = cli(
        "dataset", "compose", tmp_path / "eth", tmp_path / "set", "--items", 4, "--json"
    ).json

    assert len(info["classes"]) == 8 and len(set(info["splits"].values())) == 1
    assert visctx.Dataset.open(tmp_path / "set").samples.images[0].load().shape == (720, 960, 3)
