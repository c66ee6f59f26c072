"""Five images in two splits, laid out as the kits of VOC, KITTI and YOLO do it."""

from PIL import Image

from tests.formats.samples import write
from visctx.bounds import Boxes, context_bound

TRAIN, VAL = ["000001", "000002", "000003"], ["000004", "000005"]
XML = (
    "<annotation><object><name>cat</name><bndbox><xmin>10</xmin><ymin>10</ymin><xmax>30</xmax>"
    "<ymax>30</ymax></bndbox></object></annotation>"
)
KITTI = "{} 0 0 -10 {} -1 -1 -1 -1 -1 -1 -1{}\n"
YOLO = "0 .5 .5 .5 .5"


def write_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (40, 40), 20 * int(path.stem)).save(path)


def listing(path, names, pattern="{}"):
    return write(path, "".join(pattern.format(name) + "\r\n" for name in names))


def voc(root):
    for name in TRAIN + VAL:
        write(root / f"Annotations/{name}.xml", XML)
        write_image(root / f"JPEGImages/{name}.png")
    listing(root / "ImageSets/Main/trainval.txt", TRAIN)
    listing(root / "ImageSets/Main/test.txt", VAL)
    listing(root / "ImageSets/Main/cat_val.txt", TRAIN, "{}  1")
    return root


def kitti(root):
    lines = KITTI.format("cat", "10 10 30 30", "") + KITTI.format("dontcare", "0 0 8 8", "")
    for name in TRAIN + VAL:
        write(root / f"training/label_2/{name}.txt", lines)
        write(root / f"training/calib/{name}.txt", "P0: " + "1.0 " * 12)
        write_image(root / f"training/image_2/{name}.png")
    for split, names in {"train": TRAIN, "val": VAL, "test": TRAIN + VAL}.items():
        listing(root / f"ImageSets/{split}.txt", names)
    return root


def yolo(root, pattern, config):
    for split, names in {"a": TRAIN, "b": VAL}.items():
        for name in names:
            write(root / pattern.format(kind="labels", split=split) / f"{name}.txt", YOLO)
            write_image(root / pattern.format(kind="images", split=split) / f"{name}.png")
    return write(root / "data.yaml", f"names: [cat]\n{config}")


def ultralytics(root):
    return yolo(root, "{kind}/{split}", "path: /gone\ntrain: [images/a]\nval: images/b")


def roboflow(root):
    return yolo(root, "{split}/{kind}", "train: ../a/images\nvalidation: ../b/images").parent


def elsewhere(root):
    ultralytics(root / "data")
    config = "names: [cat]\ntrain: ../data/images/a\nval: ../data/images/b"
    return write(root / "project/cats.yaml", config)


def autosplit(root):
    listing(root / "one.txt", TRAIN, "./images/{}.png")
    listing(root / "two.txt", VAL, "C:\\old\\" + root.name + "\\images\\{}.png")
    return yolo(root, "{kind}", "train: one.txt\nval: two.txt")


def darknet(root):
    listing(root / "Train.txt", TRAIN, "data/obj/{}.png")
    listing(root / "valid.txt", VAL, "data/obj/{}.png")
    return yolo(root, "obj", "").parent


LAYOUTS = [voc, kitti, ultralytics, roboflow, elsewhere, autosplit, darknet]


def hits(names):
    count = len(names)
    return Boxes.from_arrays(names, ["cat"] * count, [[10, 10, 30, 30]] * count, [0.9] * count)


def mean_ap(*sides, **options):
    return context_bound(*sides, rule="voc", permutations=0, **options).map
