"""A 1080p H.264 clip that pans over photos, as a camera would: clip.py OUTPUT PHOTO..."""

import sys

import av
from PIL import Image, ImageOps

FRAMES, FRAMES_PER_PHOTO = 300, 30

if __name__ == "__main__":
    output, *photos = sys.argv[1:]
    with av.open(output, "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "veryfast"}, width=1920, height=1080)
        for number in range(FRAMES):
            index, step = divmod(number, FRAMES_PER_PHOTO)
            if step == 0:
                photo = Image.open(photos[index % len(photos)]).convert("RGB")
                scene = ImageOps.fit(photo, (2100, 1200))
            view = scene.crop((6 * step, 4 * step, 6 * step + 1920, 4 * step + 1080))
            file.mux(stream.encode(av.VideoFrame.from_image(view)))
        file.mux(stream.encode(None))
