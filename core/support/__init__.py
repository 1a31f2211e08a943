"""Plumbing that every package needs: errors, files, outputs, sizes, progress and threads."""
