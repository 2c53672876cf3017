"""The options that describe a microscope. What they leave out is taken from the file."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import click

import tfunroll
from tfunroll.cli.conventions import options
from tfunroll.errors import InputError

if TYPE_CHECKING:
    from tfunroll.io.acquisition import Acquisition

_MODALITIES = dict.fromkeys((None, "WideField", "BrightField"), "widefield")

optics_options = options(
    click.option("--na", "aperture", type=float, help="The objective's numerical aperture."),
    click.option("--wavelength", metavar="NM,…", help="Of the emission: one, or one per channel."),
    click.option("--immersion", help="air, water, silicone, glycerol, oil, or a refractive index."),
    click.option("--voxel-size", metavar="Z,Y,X", help="In micrometres."),
    click.option("--modality", type=click.Choice(["widefield", "confocal"])),
)


@dataclass(frozen=True)
class GivenOptics:
    aperture: float | None
    wavelength: tuple[float, ...] | None
    immersion: float | None
    voxel_size: tuple[float, ...] | None
    modality: str | None

    @classmethod
    def taken_from(cls, arguments: dict[str, Any]) -> Self:
        """Checked once for all files, and removed from a command's arguments."""
        from tfunroll.io.acquisition import IMMERSIONS, positive

        aperture, colours, medium, voxel, modality = (arguments.pop(x.name) for x in fields(cls))

        def numbers(text: str | None) -> Any:
            return None if text is None else tuple(positive(x) or 0 for x in text.split(","))

        nanometres, sizes = numbers(colours), numbers(voxel)
        if nanometres and not all(200 <= each <= 2000 for each in nanometres):
            raise InputError(f"--wavelength is in nanometres, such as 461,509, not {colours!r}")
        if sizes and not (len(sizes) == 3 and all(sizes)):
            raise InputError(
                f"--voxel-size is Z,Y,X in micrometres, such as 0.3,0.1,0.1, not {voxel!r}"
            )
        index = None if medium is None else IMMERSIONS.get(medium.lower(), positive(medium))
        if medium is not None and not index:
            raise InputError(f"--immersion is {', '.join(IMMERSIONS)} or a number, not {medium!r}")
        return cls(
            aperture, nanometres and tuple(x / 1000 for x in nanometres), index, sizes, modality
        )

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def describe_a_lens(self, for_beads: bool) -> bool:
        """A voxel size also serves to resample a measured PSF."""
        return bool(replace(self, voxel_size=None) if for_beads else self)

    def of_channels(self, known: "Acquisition", count: int) -> list["tfunroll.Optics"]:
        if self.wavelength and len(self.wavelength) not in (1, count):
            raise InputError(f"--wavelength needs one value, or one for each channel ({count})")
        channels = list(map(known.channel, range(count)))
        waves = [*self.wavelength] * count if self.wavelength else [x.wavelength for x in channels]
        aperture = known.numerical_aperture if self.aperture is None else self.aperture
        immersion, voxel = (
            self.immersion or known.immersion_index,
            self.voxel_size or known.voxel_size,
        )
        found = {
            "--na": [aperture],
            "--wavelength": waves,
            "--immersion": [immersion],
            "--voxel-size": voxel,
        }
        if missing := [name for name, values in found.items() if None in values]:
            raise InputError(f"the file does not have all of its optics; give {', '.join(missing)}")
        values: Any = [
            (aperture, x, immersion, voxel, self.modality or _modality(y.mode))
            for x, y in zip(waves, channels, strict=False)
        ]
        return [tfunroll.Optics(*each) for each in values]


def described(optics: "tfunroll.Optics") -> str:
    voxel = "x".join(f"{size:.3g}" for size in optics.voxel_size)
    lens = f"NA {optics.numerical_aperture:.3g}, immersion {optics.immersion_index:.4g}"
    return f"{optics.modality}, {lens}, {1000 * optics.wavelength:.0f} nm, {voxel} µm"


def _modality(mode: str | None) -> str:
    if mode in _MODALITIES:
        return _MODALITIES[mode]
    if mode and "Confocal" in mode:
        return "confocal"
    raise InputError(
        f"its mode is {mode}, whose PSF cannot be computed; give --kernel or --modality"
    )
