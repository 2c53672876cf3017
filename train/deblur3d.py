"""python -m train.deblur3d"""

from typing import Any

from train.volumes import train_on_volumes, volume_command


@volume_command("deblur3d")
def main(**settings: Any) -> None:
    """Train to deconvolve volumes. Run the same command again to resume."""
    train_on_volumes("deblur3d", settings)


if __name__ == "__main__":
    main()
