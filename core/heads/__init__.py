"""What the feature maps mean, in TensorFlow: decoding and the loss, for any network."""
