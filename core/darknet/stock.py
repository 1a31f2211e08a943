"""The three official models: their layers, anchors and files."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ..support.size import Size
from .layers import Anchors, Convolutional, Layer, Maxpool, Route, Shortcut, Upsample, Yolo
from .network import Network

COCO_CLASSES = 80
COCO_ANCHORS: Anchors = (
    *((10, 13), (16, 30), (33, 23)),
    *((30, 61), (62, 45), (59, 119)),
    *((116, 90), (156, 198), (373, 326)),
)
TINY_ANCHORS: Anchors = ((10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319))
# The official tiny weights were trained with this second mask, though Darknet's cfg says 0,1,2.
OFFICIAL_TINY_MASK = (1, 2, 3)

COCO_NAMES = tuple(
    "person,bicycle,car,motorbike,aeroplane,bus,train,truck,boat,traffic light,fire hydrant,"  # noqa: SIM905
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,"
    "backpack,umbrella,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,"
    "baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,"
    "banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,sofa,pottedplant,"
    "bed,diningtable,toilet,tvmonitor,laptop,mouse,remote,keyboard,cell phone,microwave,oven,"
    "toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush".split(",")
)


class _Layers(list[Layer]):
    """Each method appends, and returns the index of the last layer."""

    def add(self, *layers: Layer) -> int:
        self.extend(layers)
        return len(self) - 1

    def conv(self, filters: int, size: int, stride: int = 1) -> int:
        return self.add(Convolutional(filters, size, stride, size // 2, 1, True, "leaky"))

    def pool(self, size: int, stride: int) -> int:
        return self.add(Maxpool(size, stride, size - 1))

    def head(self, anchors: Anchors, first: int) -> int:
        yolo = Yolo(COCO_CLASSES, anchors, (first, first + 1, first + 2))
        return self.add(Convolutional(yolo.channels, 1), yolo)

    def upsample_and_join(self, route: int, filters: int, skip: int) -> int:
        self.add(Route((route,)))
        self.conv(filters, 1)
        return self.add(Route((self.add(Upsample()), skip)))


def _yolov3(with_pyramid_pooling: bool = False) -> _Layers:
    net = _Layers()
    net.conv(32, 3)
    stages = []
    for filters, blocks in ((32, 1), (64, 2), (128, 8), (256, 8), (512, 4)):
        block_input = net.conv(2 * filters, 3, stride=2)
        for _ in range(blocks):
            net.conv(filters, 1)
            net.conv(2 * filters, 3)
            block_input = net.add(Shortcut((block_input,)))
        stages.append(block_input)
    for scale, filters in enumerate((512, 256, 128)):
        for pair in range(3):
            route = net.conv(filters, 1)
            if with_pyramid_pooling and (scale, pair) == (0, 1):
                pooled = [net.pool(5, 1)]
                for size in (9, 13):
                    net.add(Route((route,)))
                    pooled.insert(0, net.pool(size, 1))
                net.add(Route((*pooled, route)))
                net.conv(filters, 1)
            net.conv(2 * filters, 3)
        net.head(COCO_ANCHORS, first=6 - 3 * scale)
        if scale < 2:
            net.upsample_and_join(route, filters // 2, skip=stages[-2 - scale])
    return net


def _tiny() -> _Layers:
    net = _Layers()
    for filters in (16, 32, 64, 128, 256):
        skip = net.conv(filters, 3)
        net.pool(2, 2)
    net.conv(512, 3)
    net.pool(2, 1)
    net.conv(1024, 3)
    route = net.conv(256, 1)
    net.conv(512, 3)
    net.head(TINY_ANCHORS, first=3)
    net.upsample_and_join(route, 128, skip)
    net.conv(256, 3)
    net.head(TINY_ANCHORS, first=0)
    return net


class StockModel(NamedTuple):
    layers: Callable[[], _Layers]
    bytes: int
    sha256: str


STOCK_MODELS = {
    "yolov3": StockModel(
        _yolov3, 248_007_048, "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297"
    ),
    "yolov3-spp": StockModel(
        lambda: _yolov3(with_pyramid_pooling=True),
        252_209_544,
        "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4",
    ),
    "yolov3-tiny": StockModel(
        _tiny, 35_434_956, "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c"
    ),
}


@cache
def stock_network(name: str) -> Network:
    """The network of Darknet's cfg of that name, at 416."""
    return Network(Size(416, 416), 3, tuple(STOCK_MODELS[name].layers()), source=name)


def with_last_mask(network: Network, mask: tuple[int, ...]) -> Network:
    *body, head = network.layers
    assert isinstance(head, Yolo)
    return replace(network, layers=(*body, replace(head, mask=mask)))


def official_tiny_network() -> Network:
    return with_last_mask(stock_network("yolov3-tiny"), OFFICIAL_TINY_MASK)


def _topology(network: Network) -> list[Layer | int]:
    """The layers, less what only affects decoding."""
    return [len(layer.mask) if isinstance(layer, Yolo) else layer for layer in network.layers]


def stock_name(network: Network) -> str | None:
    """The official model with this topology, whatever the classes, anchors and size."""
    for name in STOCK_MODELS:
        stock = stock_network(name)
        may_match = len(stock.layers) == len(network.layers) and network.classes
        if may_match and _topology(stock.with_classes(network.classes)) == _topology(network):
            return name
    return None
