"""Post-training quantisation of a LiteRT model, with ranges chosen for a detector.

The stock converter gives each tensor the range from its least to its greatest value. That spends
most of the 256 levels on values that do not matter: the far negative side of a leaky ReLU, the
logits of the background, and a few loud channels.
"""
