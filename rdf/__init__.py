"""BioImage.IO descriptions, covers and cards of the bundled models."""
