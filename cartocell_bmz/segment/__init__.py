"""From an image to cells: prepare it for the model, then decode the probabilities."""
