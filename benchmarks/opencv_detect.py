"""OpenCV 4's usual way from photos to boxes: opencv_detect.py WEIGHTS CFG WxH PHOTO..."""

import sys

import cv2

if __name__ == "__main__":
    weights, cfg, size, *photos = sys.argv[1:]
    width, height = map(int, size.split("x"))
    model = cv2.dnn.DetectionModel(weights, cfg)
    model.setInputParams(1 / 255, (width, height), swapRB=True)
    for photo in photos:
        pixels = cv2.imread(photo)
        assert pixels is not None, photo
        for found in zip(*model.detect(pixels, 0.25, 0.45), strict=True):
            print(photo, *found)
