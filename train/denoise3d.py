"""python -m train.denoise3d"""

from typing import Any

from train.volumes import train_on_volumes, volume_command


@volume_command("denoise3d")
def main(**settings: Any) -> None:
    """Train to denoise volumes and time series. Run the same command again to resume."""
    train_on_volumes("denoise3d", settings)


if __name__ == "__main__":
    main()
