"""Weights, test tensors and recipes of the bundled models."""
