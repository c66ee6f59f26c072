"""MegaDetector's output and COCO Camera Traps, from the file to a dataset and to predictions."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import visctx
from tests.images import save, texture
from visctx.formats.reading import annotation_format

SPECIES = ("deer", "fox")
CAMERAS = ("cam1", "cam2", "cam3", "cam4")
CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
CORNERS = ["xmin", "ymin", "xmax", "ymax"]


def detection(conf=0.9, category="1", bbox=(0.25, 0.125, 0.5, 0.25), **more):
    return {"category": category, "conf": conf, "bbox": list(bbox), **more}


def write_output(path, images, **sections):
    """Write MegaDetector's output. `images` gives each file's detections, or is the list itself."""
    if isinstance(images, dict):
        images = [{"file": name, "detections": found} for name, found in images.items()]
    path.write_text(json.dumps({"images": images, "detection_categories": CATEGORIES, **sections}))
    return path


def draw(root, names):
    for seed, name in enumerate(names):
        save(root / name, texture(seed))
    return root


def survey(root, layout):
    """Draw two images of each species at each camera. Return each image's species and camera."""
    rows = {
        layout.format(species=species, camera=camera, n=2 * k + frame): (species, camera)
        for k, species in enumerate(SPECIES)
        for camera in CAMERAS
        for frame in range(2)
    }
    draw(root, rows)
    return rows


def write_coco(path, rows, bbox=None):
    """Write COCO Camera Traps in which each image is its own sequence."""
    classes = ["empty", *SPECIES]
    content = {
        "categories": [{"id": k, "name": name} for k, name in enumerate(classes)],
        "images": [
            {"id": f"im-{name}", "file_name": name, "location": camera, "seq_id": f"seq-{name}"}
            for name, (_, camera) in rows.items()
        ],
        "annotations": [
            {"id": f"{name}-{label}", "image_id": f"im-{name}", "category_id": classes.index(label)}
            | ({"bbox": bbox[name]} if name in (bbox or {}) else {})
            for name, (labels, _) in rows.items()
            for label in labels.split("+")
        ],
    }
    path.write_text(json.dumps(content))
    return content


def manifest(folder):
    return visctx.Dataset.open(folder).table


def splits_per_camera(table):
    return table.groupby(table["image"].str.extract(r"(cam\d)")[0])["split"].nunique().tolist()


def test_every_detection_of_the_processed_images_is_read(tmp_path):
    images = [
        {"file": "broken.jpg", "failure": "image access failure", "detections": None},
        {"file": "clip.MP4", "frame_rate": 20, "detections": [detection(frame_number=0)]},
        {"file": "a\\1.jpg", "detections": [detection(-0.8), detection(0.01), detection(0.7, "2")]},
        {"file": "b/1.jpg", "detections": [detection(category="9")], "failure": None},
        {"file": "gone.jpg", "failure": "inference failure"},
    ]
    path = write_output(tmp_path / "output", images)

    boxes = visctx.read_detections(path)

    assert annotation_format(path) == boxes.format == "megadetector"
    assert boxes.image_names == ("a/1.jpg", "b/1.jpg")
    assert (boxes.labels.tolist(), boxes.scores.tolist()) == (["animal", "person"], [0.01, 0.7])
    assert boxes.relative and boxes.xyxy[0].tolist() == [0.25, 0.125, 0.75, 0.375]
    assert any("2 (broken.jpg, gone.jpg)" in notice for notice in boxes.notices)


def test_new_scores_change_nothing_else(tmp_path):
    found = [detection(-0.8), detection(0.5, classifications=[["0", 0.9]]), detection(0.25)]
    images = [
        {"file": "0.jpg", "failure": "inference failure"},
        {"file": "1.jpg", "max_detection_conf": 0.5, "detections": found},
    ]
    path = write_output(tmp_path / "md.json", images, classification_categories={"0": "fox"})
    expected = json.loads(path.read_text())
    expected["images"][1]["max_detection_conf"] = 0.75
    expected["images"][1]["detections"][2]["conf"] = 0.75

    visctx.write_scores(visctx.read_detections(path), [0.5, 0.75], tmp_path / "new.json")

    assert json.loads((tmp_path / "new.json").read_text()) == expected


def test_the_output_is_scored_against_coco_camera_traps(tmp_path, cli):
    rows = {f"{camera}/1.jpg": ("deer", camera) for camera in CAMERAS}
    bbox = {name: [10 * k, 0, 10, 50] for k, name in enumerate(rows)}
    content = write_coco(tmp_path / "truth.json", rows | {"cam1/2.jpg": ("empty", "cam1")}, bbox)
    content["images"] = [image | {"width": 100, "height": 100} for image in content["images"]]
    (tmp_path / "truth.json").write_text(json.dumps(content))
    found = {name: [detection(bbox=np.divide(box, 100))] for name, box in bbox.items()}
    output = write_output(tmp_path / "md.json", found | {"cam1/2.jpg": [detection(0.95)]})

    options = ["--class-map", "animal=deer", "--permutations", 0, "--json"]
    result = cli("bound", tmp_path / "truth.json", output, *options).json

    assert result["map"] == pytest.approx(80)  # one false positive above four true ones


@pytest.mark.parametrize(
    ("images", "sections", "message"),
    [
        ({"a.jpg": [detection(bbox=(1, 2))]}, {}, 'detection 1: "bbox" must be'),
        ({"a.jpg": [detection(bbox=(10, 20, 30, 40))]}, {}, "shares of the image"),
        ({"a.jpg": [detection(), detection("high")]}, {}, 'detection 2: "conf" must be'),
        ({"a.jpg": [detection(None)]}, {}, "detection 1: the score is missing"),
        ({"a.jpg": [7]}, {}, 'detection 1: "category" must be'),
        ({"a.jpg": "none"}, {}, 'entry 1: "detections" must be a list'),
        ([{"detections": []}], {}, 'entry 1: "file" must be'),
        ([{"file": "a.jpg", "detections": []}] * 2, {}, "a.jpg more than once"),
        (None, {}, "neither COCO JSON nor MegaDetector's output"),
        ({"a.jpg": []}, {"detection_categories": None}, '"detection_categories" must give'),
        (
            {"a.jpg": [detection(classifications=[["7", 0.9]])]},
            {"classification_categories": {"0": "fox"}},
            '"classifications" must be pairs',
        ),
        (
            {"a.jpg": []},
            {"info": {"detector_metadata": {"typical_detection_threshold": 20}}},
            "Write a number from 0 to 1",
        ),
    ],
)
def test_bad_output_is_explained(tmp_path, images, sections, message):
    with pytest.raises(visctx.InputError, match=message):
        visctx.read_detections(write_output(tmp_path / "md.json", images, **sections))


@pytest.mark.parametrize(
    ("info", "given", "expected"),
    [
        ({}, None, 3),
        ({"detector": "md_v4.1.0.pb"}, None, 1),
        ({"detector_metadata": {"typical_detection_threshold": 0.5}}, None, 2),
        ({"detector_metadata": {"typical_detection_threshold": 0.5}}, 0, 4),
    ],
)
def test_only_confident_animals_are_classified(job, tmp_path, info, given, expected):
    found = [*map(detection, (0.9, 0.5, 0.2, 0.19)), detection(0.99, "2")]
    output = write_output(tmp_path / "md.json", {"1.png": found}, info=info)
    photos = draw(tmp_path / "photos", ["1.png"])

    result = visctx.predict(job.model, photos, boxes=output, min_confidence=given)

    assert result.samples.boxes.xyxy.tolist() == [[32, 16, 96, 48]] * expected


@pytest.mark.parametrize("prefix", ["", "old/", "D:\\survey\\", "/mnt/card/"])
def test_a_camera_never_gets_the_boxes_of_another(job, tmp_path, cli, prefix):
    photos = draw(tmp_path / "photos", [f"{camera}/100RECNX/1.png" for camera in CAMERAS])
    found = {
        f"{prefix}cam1\\100RECNX\\1.PNG": [detection(bbox=(0, 0, 0.5, 0.5)), detection(0.1)],
        f"{prefix}cam2\\100RECNX\\1.PNG": [detection(bbox=(0.5, 0, 0.5, 1)), detection(0.9, "3")],
        f"{prefix}cam3\\100RECNX\\1.PNG": [],
    }
    output = write_output(tmp_path / "md.json", found)

    run = cli("predict", job.model, photos, "--boxes", output, "--json")
    unlisted = cli("predict", job.model, photos / "cam4", "--boxes", output)
    empty = cli("predict", job.model, photos / "cam3", "--boxes", output)

    assert [row["box"] for row in run.json] == [[0, 0, 64, 64], [64, 0, 128, 128]]
    assert "cam1" in run.json[0]["image"] and "cam2" in run.json[1]["image"]
    assert "2, in 2 of 3 images. Boxes left out: 1 below that confidence, 1 of vehicle" in run.err
    assert unlisted.status and "has no results for" in unlisted.err
    assert empty.status and "has no animal with a confidence of at least 0.2" in empty.err


def test_a_bare_name_that_fits_two_cameras_is_refused(job, tmp_path):
    photos = draw(tmp_path / "photos", ["cam1/1.png", "cam2/1.png"])
    output = write_output(tmp_path / "md.json", {"1.png": [detection()]})

    with pytest.raises(visctx.InputError, match=r"all fit the image 1\.png"):
        visctx.predict(job.model, photos, boxes=output)


def test_boxes_are_shares_of_the_upright_image(job, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    photo = save(tmp_path / "1.jpg", texture(0)[:64], exif=exif)  # upright, 64 wide and 128 high
    output = write_output(tmp_path / "md.json", {"1.jpg": [detection()]})

    result = visctx.predict(job.model, photo, boxes=output)

    assert result.samples.boxes.xyxy.tolist() == [[16, 16, 48, 48]]


@pytest.mark.parametrize("label", ["", "class,"])
def test_the_least_confidence_applies_to_other_detections(job, tmp_path, label):
    photo, table = save(tmp_path / "1.png", texture(0)), tmp_path / "found.csv"
    rows = ["image,xmin,ymin,xmax,ymax,score", "1.png,0,0,50,50,0.1", "1.png,9,9,70,70,0.6"]
    table.write_text("\n".join(label + row for row in rows))

    result = visctx.predict(job.model, photo, boxes=table, min_confidence=0.5)

    assert result.samples.boxes.xyxy.tolist() == [[9, 9, 70, 70]]


@pytest.mark.parametrize("kind", ["folders", "csv", "coco"])
def test_animals_take_the_label_of_their_image(tmp_path, cli, kind):
    photos = tmp_path / "photos"
    rows = survey(photos, "{species}/{camera}/{n}.png")
    found = {name: [detection(), detection(0.05), detection(0.9, "2")] for name in rows}
    extra = {"deer/cam1/8.png": "deer+fox", "empty/cam1/9.png": "empty", "fox/cam1/7.png": "fox"}
    for seed, (name, labels) in enumerate(extra.items(), start=100):
        save(photos / name, texture(seed))
        rows[name], found[name] = (labels, "cam1"), [] if labels == "fox" else [detection()]
    source = photos if kind == "folders" else photos / f"labels.{kind}"
    if kind == "folders":
        shutil.copy(photos / "deer/cam1/8.png", photos / "fox/cam1/8.png")
    elif kind == "csv":
        lines = [f"{name},{one}" for name, (labels, _) in rows.items() for one in labels.split("+")]
        source.write_text("\n".join(["file,species", *lines]))
    else:
        write_coco(source, rows)
    output = write_output(photos / "md.json", found)

    run = cli("dataset", "import", source, tmp_path / "set", "--boxes", output)

    table = manifest(tmp_path / "set")
    assert table["label"].value_counts().to_dict() == {"deer": 8, "fox": 8}
    assert all(label in image for label, image in zip(table["label"], table["image"], strict=True))
    assert table[CORNERS].drop_duplicates().to_numpy().tolist() == [[32, 16, 96, 48]]
    assert splits_per_camera(table) == [1] * 4 and set(table["split"]) == {"train", "test"}
    for cause in ("with several species", "labelled empty", "without an animal's box"):
        assert f"{cause} are left out: 1" in run.err


def test_camera_folders_are_refused_as_species_until_a_pattern_names_them(tmp_path):
    photos = tmp_path / "photos"
    rows = survey(photos, "{camera}/{species}/{n}.png")
    output = write_output(tmp_path / "md.json", {name: [detection()] for name in rows})

    with pytest.raises(visctx.InputError, match="cam1, cam2, cam3, cam4 look like cameras"):
        visctx.import_dataset(photos, tmp_path / "set", boxes=output)
    dataset = visctx.import_dataset(photos, tmp_path / "set", boxes=output, pattern="{class}/*")

    assert dataset.classes == ["deer", "fox"] and splits_per_camera(dataset.table) == [1] * 4


@pytest.mark.parametrize("layout", ["{species}/{camera}/{n}.png", "{camera}/{species}/{n}.png"])
@pytest.mark.parametrize("prefix", ["", "C:\\Users\\ann\\survey\\"])
def test_the_output_alone_is_labelled_by_its_class_folders(tmp_path, cli, layout, prefix):
    rows = survey(tmp_path / "photos", layout)
    output = write_output(tmp_path / "md.json", {prefix + name: [detection()] for name in rows})

    run = cli("dataset", "import", output, tmp_path / "set")

    table = manifest(tmp_path / "set")
    assert "The folders deer, fox are taken for species" in run.err
    assert table["label"].tolist() == [species for species, _ in rows.values()]
    assert splits_per_camera(table) == [1] * 4


def test_confident_classifications_label_the_boxes(tmp_path):
    draw(tmp_path, ["cam1/1.png", "cam2/1.png"])
    best = [[["0", 0.9], ["1", 0.1]], [["1", 0.6]], [["1", 0.4]], [["2", 0.9]], None]
    found = [detection(classifications=pairs) for pairs in best]
    output = write_output(
        tmp_path / "md.json",
        {"cam1/1.png": found, "cam2/1.png": found},
        classification_categories={"0": "deer", "1": "fox", "2": "blank"},
    )

    dataset = visctx.import_dataset(output, tmp_path / "set")

    assert dataset.table["label"].tolist() == ["deer", "fox"] * 2


@pytest.mark.parametrize(
    "layout", ["{camera}/{n}.png", "Site{letter}/{n}.png", "{place}/{species}/{camera}-{n}.png"]
)
def test_without_plain_class_folders_only_categories_are_classes(tmp_path, layout):
    places = zip(CAMERAS, "ABCD", ("ridge", "ridge", "creek", "creek"), SPECIES * 2, strict=True)
    names = [layout.format(camera=c, letter=a, place=p, species=s, n=1) for c, a, p, s in places]
    draw(tmp_path, names)
    found = {name: [detection(), detection(0.1, "2")] for name in names}
    output = write_output(tmp_path / "md.json", found)

    with pytest.raises(visctx.InputError, match=r"no species.*import LABELS DATASET --boxes"):
        visctx.import_dataset(output, tmp_path / "set")
    dataset = visctx.import_dataset(output, tmp_path / "set", min_confidence=0.1)

    assert dataset.table["label"].tolist() == ["animal", "person"] * 4


def test_folders_of_mostly_empty_images_are_not_species(tmp_path):
    found = {f"{place}/{n}.png": [] for place in ("ridge", "creek") for n in range(3)}
    found |= {"ridge/0.png": [detection()], "creek/0.png": [detection()]}

    with pytest.raises(visctx.InputError, match="has boxes but no species"):
        visctx.import_dataset(write_output(tmp_path / "md.json", found), tmp_path / "set")


@pytest.mark.parametrize("found", [{}, {"1.png": []}, {"1.png": None}])
def test_output_without_detections_is_a_plain_message(tmp_path, found):
    output = write_output(tmp_path / "md.json", found)

    assert len(visctx.read_detections(output)) == 0
    with pytest.raises(visctx.InputError, match="has no animal"):
        visctx.import_dataset(output, tmp_path / "set")


def test_coco_camera_traps_without_boxes_gives_whole_images(tmp_path, cli):
    rows = survey(tmp_path, "{camera}/{n}.png")
    rows |= {"cam1/0.png": ("deer+fox", "cam1"), "cam2/0.png": ("deer+deer", "cam2")}
    content = write_coco(tmp_path / "labels.json", rows | {"cam1/lost.png": ("fox", "cam1")})
    content["images"][-1]["corrupt"] = True
    content["annotations"][2]["sequence_level_annotation"] = True
    (tmp_path / "labels.json").write_text(json.dumps(content))

    run = cli("dataset", "import", tmp_path / "labels.json", tmp_path / "set", "--json")

    assert (run.json["rows"], run.json["framing"], run.json["groups"]) == (15, "whole", 4)
    assert "since 1 have the label of their sequence" in run.err
    assert splits_per_camera(manifest(tmp_path / "set")) == [1] * 4


def test_only_the_boxed_annotations_of_coco_camera_traps_are_imported(job, tmp_path, cli):
    rows = survey(tmp_path, "{camera}/{n}.png")
    bbox = {name: [10, 20, 30, 40] for name in rows if not name.endswith("0.png")}
    write_coco(tmp_path / "labels.json", rows, bbox)

    run = cli("dataset", "import", tmp_path / "labels.json", tmp_path / "set")
    predictions = visctx.predict(job.model, tmp_path / "cam1", boxes=tmp_path / "labels.json")

    table = manifest(tmp_path / "set")
    assert "Only 12 of the 16 annotations" in run.err and len(predictions.labels) == 3
    assert table[CORNERS].to_numpy().tolist() == [[10, 20, 40, 60]] * 12
    assert splits_per_camera(table) == [1] * 4


@pytest.mark.parametrize(("locations", "column", "groups"), [(2, "location", 2), (1, "seq_id", 16)])
def test_sequences_are_the_groups_only_at_a_single_location(tmp_path, locations, column, groups):
    rows = survey(tmp_path, "{camera}/{n}.png")
    rows = {name: (label, int(camera[-1]) % locations) for name, (label, camera) in rows.items()}
    write_coco(tmp_path / "labels.json", rows)

    dataset = visctx.import_dataset(tmp_path / "labels.json", tmp_path / "set")

    assert dataset.recipe["groups"]["named_by"][0] == column
    assert dataset.table["group"].nunique() == groups
