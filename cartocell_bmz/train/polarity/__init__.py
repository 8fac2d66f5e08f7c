"""Fitting and packaging the polarity classifiers."""
