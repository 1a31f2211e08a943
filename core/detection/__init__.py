"""What surrounds the network: resizing, decoding, NMS, results and a model's description."""
