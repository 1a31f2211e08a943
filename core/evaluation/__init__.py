"""Accuracy and its reports."""
