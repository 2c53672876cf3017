"""The photographs inside scikit-image's wheel, for training with no data of one's own."""

from tfunroll.io.sources import Source

NAME = "scikit-image's example photographs"
TERMS = "CC0, public domain, or no known copyright restrictions"

TRAINING = (
    *("astronaut", "brick", "clock", "coffee", "coins", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "rocket", "text"),
)
VALIDATION = ("chelsea", "camera")


def photographs(names: tuple[str, ...]) -> list[Source]:
    import skimage.data

    return [getattr(skimage.data, name)() for name in names]
