"""A small model that finds the shapes of `yolov3 sample-data`. Release 0.1.0 made it so:

yolov3 sample-data --output shapes --count 2500
yolov3 train --data shapes --cfg core/sample/shapes.cfg --output run --steps 4000 --batch 16
    --learning-rate 0.005 --weight-decay 0.05 --zoom 1.3 --jitter 0.1 --hue 0.03 --saturation 1.4
    --exposure 1.3 --threads 1
yolov3 export --model run --output shapes.weights
"""

from pathlib import Path

WEIGHTS = Path(__file__).with_name("shapes.weights")
CFG = WEIGHTS.with_suffix(".cfg")
