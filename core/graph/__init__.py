"""Graphs: the cfg builder, checkpoints, the inference graph and freezing."""
