"""Tunes a model on a dataset version, and judges it. Only this package needs the `train` extra."""
