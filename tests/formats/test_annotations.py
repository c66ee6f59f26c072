import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.formats import samples
from tests.formats.samples import DETECTIONS, TRUTH, write
from visctx.annotations.boxes import MAX_CLASSES, Boxes
from visctx.errors import InputError
from visctx.formats import files
from visctx.formats.names import ImageIndex
from visctx.formats.reading import annotation_format, read_detections, read_truth
from visctx.formats.rewrite import write_scores
from visctx.formats.sizes import with_sizes


def rows_of(boxes):
    boxes = with_sizes(boxes, sizes=samples.SIZES).in_pixels()
    return [
        (Path(image).stem, samples.CLASSES.index(name.replace("_", " ")), *numbers)
        for image, name, *numbers, _, _ in boxes.to_pandas().itertuples(index=False)
    ]


def files_of(path):
    return sorted(path.glob("[!.]*")) if path.is_dir() else [path]


def write_image(path, size=(40, 20)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size).save(path)


@pytest.mark.parametrize("writer", samples.TRUTH_WRITERS)
def test_every_truth_format_gives_the_same_boxes(writer, tmp_path):
    assert rows_of(read_truth(writer(tmp_path, TRUTH))) == TRUTH


@pytest.mark.parametrize("writer", samples.DETECTION_WRITERS)
def test_windows_files_and_hidden_files_give_the_same_detections(writer, tmp_path):
    path = writer(tmp_path, DETECTIONS)
    for file in files_of(path):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    for name in ("._a.txt", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).write_bytes(b"\0\5\xff")
    write(tmp_path / "README.roboflow.txt", "Exported on 2 May\n")

    assert rows_of(read_detections(path)) == DETECTIONS


@pytest.mark.parametrize("writer", samples.TRUTH_WRITERS)
def test_undecodable_bytes_name_the_file(writer, tmp_path):
    path = writer(tmp_path, TRUTH)
    file = files_of(path)[0]
    file.write_bytes(file.read_bytes() + b"caf\xe9")
    with pytest.raises(InputError, match=f"{file.name}.*UTF-8"):
        read_truth(path)


@pytest.mark.parametrize("writer", samples.DETECTION_WRITERS)
def test_rewriting_changes_the_scores_and_nothing_else(writer, tmp_path):
    source = writer(tmp_path / "in", DETECTIONS)
    target = tmp_path / ("out" + source.suffix)

    write_scores(read_detections(source), [0.25, 0.8, 0.125], target)

    for old, new in zip(files_of(source), files_of(target), strict=True):
        words = old.read_text("utf-8").replace(" 0.9\n", " 0.25\n").replace(" 0.7\n", " 0.125\n")
        for before, after in (("0.9", "0.25"), ("0.7", "0.125")):
            for around in (" {} ", ",{}\n", ": {}}}") if writer is not samples.yolo else ():
                words = words.replace(around.format(before), around.format(after))
        parse = json.loads if writer is samples.coco else str
        assert parse(new.read_text("utf-8")) == parse(words)
    assert read_detections(target).scores.tolist() == [0.25, 0.8, 0.125]


def test_rewriting_spares_inputs_and_other_peoples_folders(tmp_path):
    source = samples.text(tmp_path / "in", DETECTIONS)
    boxes, foreign = read_detections(source), write(tmp_path / "mine" / "a.txt", "keep")
    for target in (source, source / "inner", tmp_path, foreign.parent):
        with pytest.raises(InputError):
            write_scores(boxes, [0.1] * 3, target)
    assert foreign.read_text() == "keep"
    assert rows_of(read_detections(source)) == DETECTIONS


def test_results_named_by_class_alone_are_recognised_from_the_known_classes(tmp_path):
    folder = samples.voc_results(tmp_path, DETECTIONS, "{}.txt")
    assert rows_of(read_detections(folder, classes=samples.CLASSES)) == DETECTIONS


@pytest.mark.parametrize("pattern", ["{kind}/{split}", "{split}/{kind}", "{split}"])
def test_a_yolo_data_set_keeps_equal_stems_apart_and_finds_its_images(pattern, tmp_path):
    for k, split in enumerate(["train", "val"]):
        write(tmp_path / pattern.format(kind="labels", split=split) / "1.txt", f"{k} .5 .5 .5 .5")
        write_image(tmp_path / pattern.format(kind="images", split=split) / "1.JPG")
    write_image(tmp_path / pattern.format(kind="images", split="val") / "empty.png")
    config = write(tmp_path / "data.yaml", "path: ../elsewhere\nnames:\n  0: no\n  1: 007\n")

    for source in (tmp_path, config):
        boxes = with_sizes(read_truth(source)).in_pixels()
        assert boxes.class_names == ("no", "007")
        assert [tmp_path / name for name in boxes.image_names] == list(boxes.image_files)
        assert ["val" in boxes.image_names[i] for i in boxes.image] == [False, True]
        assert boxes.image_sources[2] is None
        assert boxes.xyxy.tolist() == [[10, 5, 30, 15]] * 2


def test_a_folder_of_images_is_not_annotations(tmp_path):
    write_image(tmp_path / "cat" / "1.jpg")
    write(tmp_path / "cat" / "1.txt", "a cat on a mat")
    write(tmp_path / "info.json", "{}")
    assert annotation_format(tmp_path) is None
    assert annotation_format(samples.voc(tmp_path / "Annotations", TRUTH).parent) == "voc"


def test_a_yolo_polygon_gives_its_enclosing_box_and_keypoints_are_dropped(tmp_path):
    write(tmp_path / "a.txt", "0 .1 .1 .3 .1 .3 .4 .83")
    boxes = read_detections(tmp_path)
    np.testing.assert_allclose(boxes.xyxy, [[0.1, 0.1, 0.3, 0.4]])
    assert boxes.scores.tolist() == [0.83]
    np.testing.assert_allclose(boxes.in_pixels([[10, 20]]).masks[0], [[1, 2, 3, 2, 3, 8]])

    write(tmp_path / "data.yaml", "names: [person]\nkpt_shape: [1, 3]")
    np.testing.assert_allclose(read_truth(tmp_path).xyxy, [[-0.05, 0.05, 0.25, 0.15]])


def test_voc_parts_are_not_objects_and_flags_are_read(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>3.5</xmax><ymax>4</ymax></bndbox>"
    part = f"<part><name>hand</name>{box.replace('1', '0')}</part>"
    text = f"<object>{part}<name> person </name><difficult>1</difficult>{box}</object>"
    boxes = read_truth(write(tmp_path / "a.xml", f"<annotation>{text}</annotation>"))
    assert (boxes.class_names, boxes.difficult.tolist()) == (("person",), [True])
    assert boxes.xyxy.tolist() == [[1, 2, 3.5, 4]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_xml_is_decoded_by_the_encoding_that_it_declares(encoding, tmp_path):
    for file in samples.voc(tmp_path, TRUTH).iterdir():
        text = f'<?xml version="1.0" encoding="{encoding}"?>' + file.read_text("utf-8")
        file.write_bytes(text.encode(encoding))
    assert rows_of(read_truth(tmp_path)) == TRUTH


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_xml_entities_are_refused(encoding, tmp_path):
    text = '<!DOCTYPE a [<!ENTITY x "y">]><annotation><filename>&x;</filename></annotation>'
    (tmp_path / "a.xml").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match="declares XML entities"):
        read_truth(tmp_path / "a.xml")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "0 20 20 20 20", "line 1: these values are pixels"),
        ("a.txt", "cat 1 1 5 5\ncat 10 30 30 10", "line 2.*negative size.*left top right bottom"),
        ("a.txt", "0 .1 .1 .1 .1\n0 .1 .1 .1 .1 .5", "line 2 has 6 columns"),
        ("a.txt", "0 0,1 0,1 0,1 0,1", "line 1.*decimal points"),
        ("a.txt", "cat 1 2 nan 4", "line 1.*coordinate"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"objects": []}', "not COCO JSON"),
        ("a.json", '[{"image_id": 1, "category_id": 1, "bbox": [1, 2]}]', 'entry 1: "bbox"'),
        ("a.json", '[{"image_id":1,"category_id":1,"bbox":[1,2,3,4],"score":NaN}]', "score is"),
        ("a.csv", "image,class,x,y,w,h\na,b,.1,.1,.2,.2", "--truth-layout"),
        ("a.csv", "image,class,xmin,ymin,xmax,ymax\na,b,1,,5,5", "line 2.*missing"),
        ("a.xml", "<annotation><object><name>a</name></object></annotation>", "object 1.*xmin"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_gets_its_place_and_cause(name, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_truth(write(tmp_path / name, text))


def test_limits_are_refused_before_parsing(tmp_path, monkeypatch):
    with (tmp_path / "big.xml").open("wb") as file:
        file.truncate(files.MAX_SMALL_BYTES + 1)
    with pytest.raises(InputError, match="the limit for such a file"):
        read_truth(tmp_path / "big.xml")
    n = MAX_CLASSES + 1
    with pytest.raises(InputError, match="classes; the limit"):
        Boxes.from_arrays([0] * n, range(n), np.ones((n, 4)))
    monkeypatch.setattr(files, "MAX_ROWS", 2)
    for writer in (samples.table, samples.coco, samples.text):
        with pytest.raises(InputError, match="more than 2 rows"):
            read_truth(writer(tmp_path / writer.__name__, TRUTH))


def test_images_are_found_under_the_names_that_other_files_give_them():
    index = ImageIndex(["images/train/1.jpg", "images/val/1.jpg", "000042.png", "caf\u00e9.v2"])
    names = ["labels/val/1", "C:\\data\\train\\1.JPG", "42", "cafe\u0301.v2.jpeg", "café"]
    assert [index.find(name) for name in names] == [1, 0, 2, 3, -1]
    with pytest.raises(InputError, match="could mean"):
        index.find("1.jpg")
