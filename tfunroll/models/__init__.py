"""The unrolled network, its presets, and the folder that stores it."""
