"""Faces, neighbours, scutoids, features and quality flags, from label images."""
