"""Darknet's own files: layer records, .cfg, .weights, .names, and the stock models."""
