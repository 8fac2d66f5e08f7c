"""Model packages, the engine that runs them, and tiling."""
