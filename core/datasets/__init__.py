"""Labelled pictures: every format read into one record type, and anchors fitted to them."""
