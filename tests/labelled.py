"""The same labelled pictures, written in each format. A scene is (name, size, boxes)."""

import json

import numpy as np
import pytest
from PIL import Image

from core import InputError, read_dataset
from tests.helpers import picture

NAMES = ("cat", "dog", "traffic light")
SCENES = [
    ("a", (100, 80), [(10, 20, 50, 60, 0), (0, 0, 100, 80, 2)]),
    ("b 图", (64, 128), [(8, 16, 24, 120, 1)]),
    ("empty", (40, 40), []),
]


def refusal(path, split=None, purpose="eval"):
    with pytest.raises(InputError) as caught:
        read_dataset(path, split, purpose=purpose)
    return str(caught.value)


def random_scenes(seed, count=6):
    rng = np.random.default_rng(seed)
    scenes = []
    for index in range(count):
        size = rng.integers(20, 200, 2).tolist()
        boxes = []
        for _ in range(rng.integers(0 if index else 1, 5)):
            (x0, x1), (y0, y1) = (sorted(rng.choice(side // 2 + 1, 2, False) * 2) for side in size)
            boxes.append(tuple(map(int, (x0, y0, x1, y1, rng.integers(3)))))
        scenes.append((f"{index:03}", tuple(size), boxes))
    return scenes


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_images(folder, scenes=SCENES):
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (name, size, _) in enumerate(scenes):
        Image.fromarray(picture(*size, seed)).save(folder / f"{name}.png")


def write_labels(folder, scenes=SCENES):
    for name, (width, height), boxes in scenes:
        rows = [
            f"{label} {(x0 + x1) / 2 / width} {(y0 + y1) / 2 / height} "
            f"{(x1 - x0) / width} {(y1 - y0) / height}\n"
            for x0, y0, x1, y1, label in boxes
        ]
        write(folder / f"{name}.txt", "".join(rows))


def voc_xml(size, objects):
    """`objects` are (name, xmin, ymin, xmax, ymax, difficult), one to a line from line 3."""
    rows = [
        f"<object><name>{name}</name><difficult>{difficult}</difficult><bndbox><xmin>{x0}</xmin>"
        f"<ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for name, x0, y0, x1, y1, difficult in objects
    ]
    head = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n{head}\n{''.join(rows)}</annotation>\n"


def write_xmls(folder, scenes=SCENES, names=NAMES):
    for name, size, boxes in scenes:
        objects = [(names[label], x0 + 1, y0 + 1, x1, y1, 0) for x0, y0, x1, y1, label in boxes]
        write(folder / f"{name}.xml", voc_xml(size, objects))


def coco_document(scenes=SCENES, names=NAMES):
    """Category ids have gaps, and are listed out of order."""
    annotations = [
        {"image_id": 7 * index, "category_id": 3 * label + 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
        for index, (_, _, boxes) in enumerate(scenes)
        for x0, y0, x1, y1, label in boxes
    ]
    return {
        "images": [
            {"id": 7 * index, "file_name": f"{name}.png", "width": width, "height": height}
            for index, (name, (width, height), _) in enumerate(scenes)
        ],
        "annotations": [
            {"id": number, "iscrowd": 0, "area": row["bbox"][2] * row["bbox"][3], **row}
            for number, row in enumerate(annotations, start=1)
        ],
        "categories": [{"id": 3 * label + 1, "name": name} for label, name in enumerate(names)][
            ::-1
        ],
    }


def beside(root, scenes=SCENES, names=NAMES):
    write_images(root, scenes)
    write_labels(root, scenes)
    write(root / "classes.txt", "\n".join(names))
    return root


def parallel(root, scenes=SCENES, names=NAMES):
    write_images(root / "images", scenes)
    write_labels(root / "labels", scenes)
    write(root / "obj.names", "\n".join(names))
    return root


def image_list(root, scenes=SCENES, names=NAMES):
    parallel(root, scenes, names)
    return write(root / "list.txt", "".join(f"images/{name}.png\n" for name, _, _ in scenes))


def windows_data_file(root, scenes=SCENES, names=NAMES):
    beside(root / "data" / "obj", scenes, names)
    (root / "data/obj/classes.txt").rename(root / "data/pets.txt")
    paths = "".join(f"C:\\darknet\\data\\obj\\{name}.png\r\n" for name, _, _ in scenes)
    write(root / "data/held.txt", "\ufeff" + paths)
    settings = "classes= 3\r\ntrain = gone.txt\r\nvalid  = data/held.txt\r\nnames = data\\pets.txt"
    return write(root / "cfg/obj.data", settings)


def roboflow(root, scenes=SCENES, names=NAMES):
    for split, own in ("train", scenes[:1]), ("valid", scenes):
        write_images(root / split / "images", own)
        write_labels(root / split / "labels", own)
    write(root / "data.yaml", f"train: ../train/images\nval: ../valid/images\nnames: {list(names)}")
    return root


def ultralytics(root, scenes=SCENES, names=NAMES):
    for split, own in ("train", scenes[:1]), ("val", scenes):
        write_images(root / "pets/images" / split, own)
        write_labels(root / "pets/labels" / split, own)
    numbered = "".join(f"  {label}: {name}\n" for label, name in enumerate(names))
    settings = "path: /home/somebody/pets\ntrain: images/train\nval: [images/val]\ntest:\nnames:\n"
    return write(root / "pets.yaml", settings + numbered)


def split_folders(root, scenes=SCENES, names=NAMES):
    ultralytics(root, scenes, names).unlink()
    write(root / "pets/classes.txt", "\n".join(names))
    return root


def voc(root, scenes=SCENES, names=NAMES):
    year = root / "VOCdevkit/VOC2007"
    write_images(year / "JPEGImages", scenes)
    write_xmls(year / "Annotations", scenes, names)
    write(year / "ImageSets/Main/train.txt", scenes[0][0])
    write(year / "ImageSets/Main/cat_val.txt", f"{scenes[0][0]} -1")
    write(year / "ImageSets/Main/val.txt", "\n".join(name for name, _, _ in scenes))
    return root


def xml_beside(root, scenes=SCENES, names=NAMES):
    write_images(root, scenes)
    write_xmls(root, scenes, names)
    return root


def coco(root, scenes=SCENES, names=NAMES):
    write_images(root / "train2017", [(name, (9, 9), []) for name, _, _ in scenes])
    write_images(root / "val2017", scenes)
    write(root / "annotations/instances_train2017.json", json.dumps(coco_document([], names)))
    write(root / "annotations/captions_val2017.json", '{"images": []}')
    write(root / "annotations/instances_val2017.json", json.dumps(coco_document(scenes, names)))
    return root


def roboflow_coco(root, scenes=SCENES, names=NAMES):
    document = coco_document(scenes, names)
    document["categories"] = [
        {"id": 0, "name": "pets", "supercategory": "none"},
        *({**category, "supercategory": "pets"} for category in document["categories"]),
    ]
    write_images(root / "valid", scenes)
    write(root / "valid/_annotations.coco.json", json.dumps(document))
    return root


def labelme(root, scenes=SCENES, names=NAMES):
    write_images(root, scenes)
    for name, (width, height), boxes in scenes:
        shapes = [
            {"label": names[label], "points": [[x1, y0], [x0, y1]], "shape_type": "rectangle"}
            for x0, y0, x1, y1, label in boxes
        ]
        about = {"imagePath": f"{name}.png", "imageWidth": width, "imageHeight": height}
        write(root / f"{name}.json", json.dumps({"shapes": shapes, **about}))
    return root


def csv_tables(root, scenes=SCENES, names=NAMES):
    for split, own in ("train", scenes[:1]), ("test", scenes):
        write_images(root / "images" / split, own)
        rows = ["filename,width,height,class,xmin,ymin,xmax,ymax"]
        for name, (width, height), boxes in own:
            cells = [f"{names[box[4]]},{_joined([box[:4]], ',')}" for box in boxes] or [""]
            rows += [f"{name}.png,{width},{height},{cell}" for cell in cells]
        write(root / f"data/{split}_labels.csv", "\n".join(rows))
    return root


def _box_list(line):
    def write_list(root, scenes=SCENES, names=NAMES):
        write_images(root / "my photos", scenes)
        rows = [line(f"/mnt/old/my photos/{name}.png", size, boxes) for name, size, boxes in scenes]
        return write(root / "boxes.txt", "\n".join(rows))

    return write_list


def _joined(boxes, separator):
    return " ".join(separator.join(map(str, box)) for box in boxes)


commas = _box_list(lambda path, size, boxes: f"{path} {_joined(boxes, ',')}")
spaces = _box_list(lambda path, size, boxes: f"{path} {_joined(boxes, ' ')}")
indexed = _box_list(
    lambda path, size, boxes: (
        f"0 {path} {size[0]} {size[1]} {_joined([(box[4], *box[:4]) for box in boxes], ' ')}"
    )
)

FORMATS = {
    **{
        writer.__name__: writer
        for writer in (
            *(beside, parallel, image_list, windows_data_file, roboflow, ultralytics),
            *(split_folders, voc, xml_beside, coco, roboflow_coco, labelme, csv_tables),
        )
    },
    "commas": commas,
    "spaces": spaces,
    "indexed": indexed,
}
