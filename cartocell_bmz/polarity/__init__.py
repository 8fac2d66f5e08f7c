"""Spheroid polarity after Soetje et al. 2020: outlines, radial profiles, features and groups."""
