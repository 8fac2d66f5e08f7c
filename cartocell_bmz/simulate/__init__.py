"""Cysts with known truth: exact labels, and what a confocal microscope would record of them."""
