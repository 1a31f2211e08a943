"""Writing a model for other programs: one file per format."""
