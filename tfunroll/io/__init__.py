"""Reading and writing files. Nothing here imports TensorFlow."""

from tfunroll.io.atomic import atomic_path

__all__ = ["atomic_path"]
