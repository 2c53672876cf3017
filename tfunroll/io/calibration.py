"""A picture's scale and optics, in whichever form its file had them."""

from tfunroll.io import nifti, ome
from tfunroll.io.acquisition import Acquisition, micrometres, positive, seconds
from tfunroll.io.picture import Picture


def acquisition_of(picture: Picture) -> Acquisition:
    options = picture.tiff_options
    if "ome_xml" in options:
        return ome.acquisitions(options["ome_xml"])[options.get("ome_image", 0)]
    if picture.nifti_header is not None:
        return nifti.acquisition(picture)
    if "imagej" not in options:
        return Acquisition()  # A plain TIFF's resolution is usually a printer's.
    given = options["metadata"]
    unit = given.get("unit")
    x, y = (1 / each if positive(each) else None for each in options.get("resolution", (0, 0)))
    # ImageJ leaves out a spacing of 1, but so do programs that do not know it.
    sizes = zip((given.get("spacing"), y, x), ("zunit", "yunit", "unit"), strict=True)
    return Acquisition(
        voxel_size=tuple(micrometres(size, given.get(key, unit)) for size, key in sizes),
        interval=seconds(given.get("finterval"), given.get("tunit", "s")),
    )
