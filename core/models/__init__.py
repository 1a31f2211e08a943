"""Finding and reading models, as far as that goes without TensorFlow."""
