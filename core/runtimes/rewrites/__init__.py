"""Passes that make a frozen graph faster on a processor, in stock operations and at full precision.

They need no TensorFlow, so every runtime can apply them as it loads a plain file.
"""
