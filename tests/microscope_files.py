"""Microscopes' files, written by their libraries, or from their layouts where those only read.

Each writer takes scenes of (T, Z, C, Y, X) and gives them the scale and the channels below.
"""

import struct
from xml.sax.saxutils import quoteattr

import numpy as np
import zarr
from pylibCZIrw import czi

VOXEL = 0.3, 0.1, 0.1
NAMES, WAVELENGTHS = ("DAPI", 'GFP <"µ&">'), (461, 509)
APERTURE, IMMERSION, INTERVAL = 1.2, 1.333, 2.5


def write_czi(path, scenes, first_plane=0):
    with czi.create_czi(str(path)) as file:
        for number, scene in enumerate(scenes):
            for t, z, c in np.ndindex(scene.shape[:3]):
                plane = {"T": t, "Z": first_plane + z, "C": c}
                # As a mosaic of two tiles, on top of the other scenes.
                for left, tile in (0, scene[t, z, c, :, :3]), (3, scene[t, z, c, :, 3:]):
                    file.write(tile, (left - 20, number), plane, scene=number)
    channels = "".join(
        f"<Channel Name={quoteattr(name)}><EmissionWavelength>{wavelength}</EmissionWavelength>"
        "<Color>#FFFF7E00</Color><AcquisitionMode>SpinningDiskConfocal</AcquisitionMode></Channel>"
        for name, wavelength in zip(NAMES, WAVELENGTHS, strict=True)
    )
    distances = "".join(
        f'<Distance Id="{axis}"><Value>{size}E-06</Value></Distance>'
        for axis, size in zip("ZYX", VOXEL, strict=True)
    )
    with czi.edit_czi(str(path)) as editor:
        builder = editor.begin_edit()
        builder.set_xml(
            f"""<ImageDocument><Metadata><Information><Image><Dimensions>
            <Channels>{channels}</Channels>
            <T><Positions><Interval><Increment>{INTERVAL}</Increment></Interval></Positions></T>
            <S><Scenes><Scene Index="0" Name="A"/><Scene Index="1" Name="B"/></Scenes></S>
            </Dimensions><ObjectiveSettings><RefractiveIndex>{IMMERSION}</RefractiveIndex>
            <ObjectiveRef Id="Objective:2"/></ObjectiveSettings></Image><Instrument><Objectives>
            <Objective Id="Objective:1"><LensNA>0.3</LensNA></Objective>
            <Objective Id="Objective:2"><LensNA>{APERTURE}</LensNA></Objective>
            </Objectives></Instrument></Information><Scaling><Items>{distances}</Items></Scaling>
            </Metadata></ImageDocument>"""
        )
        builder.commit()


def write_lif(path, scenes, names="AB", outer=4):
    """`outer` is the DimID of the first axis: 4 for time, 10 for tiles."""

    def block(body):
        return struct.pack("<II", 0x70, len(body)) + body

    def text(string):
        return struct.pack("<BI", 0x2A, len(string)) + string.encode("utf-16-le")

    scans = "".join(
        f'<ATLConfocalSettingDefinition><DetectorList><Detector Channel="1" IsActive="{1 - at}"/>'
        f'<Detector Channel="2" IsActive="{at}"/></DetectorList></ATLConfocalSettingDefinition>'
        for at in range(2)
    )
    bands = "".join(
        f'<MultiBand Channel="{at + 1}" LeftWorld="{middle - 20}" RightWorld="{middle + 20}" '
        f"DyeName={quoteattr('Leica/' + NAMES[at])}/>"
        for at, middle in enumerate(WAVELENGTHS)
    )
    elements, memory = "", b""
    for number, (scene, name) in enumerate(zip(scenes, names, strict=False)):
        scene = np.ascontiguousarray(scene)
        steps = INTERVAL, -VOXEL[0] * 1e-6, None, VOXEL[1] * 1e-6, VOXEL[2] * 1e-6
        axes = zip((outer, 3, None, 2, 1), scene.shape, scene.strides, steps, strict=True)
        dimensions = "".join(
            f'<DimensionDescription DimID="{axis}" NumberOfElements="{size}" Origin="0" BitInc="0" '
            f'Length="{step * (size - 1)}" Unit="{"s" if axis == 4 else "m"}" BytesInc="{stride}"/>'
            for axis, size, stride, step in axes
            if axis
        )
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="{8 * scene.itemsize}" '
            'NameOfMeasuredQuantity="" Min="0" Max="255" Unit="" LUTName="Green" IsLUTInverted="0" '
            f'BytesInc="{at * scene.strides[2]}" BitInc="0"/>'
            for at in range(scene.shape[2])
        )
        elements += f"""<Element Name="{name}"><Data><Image><ImageDescription>
            <Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>
            <Attachment Name="HardwareSetting"><ATLConfocalSettingDefinition
            NumericalAperture="{APERTURE}" RefractionIndex="{IMMERSION}"><Spectro>{bands}</Spectro>
            </ATLConfocalSettingDefinition><LDM_Block_Sequential><LDM_Block_Sequential_List>{scans}
            </LDM_Block_Sequential_List></LDM_Block_Sequential></Attachment></Image></Data>
            <Memory Size="{scene.nbytes}" MemoryBlockID="MemBlock_{number}"/></Element>"""
        memory += block(struct.pack("<BQ", 0x2A, scene.nbytes) + text(f"MemBlock_{number}"))
        memory += scene.tobytes()
    header = f"""<LMSDataContainerHeader Version="2"><Element Name="project">
        <Children>{elements}</Children></Element></LMSDataContainerHeader>"""
    path.write_bytes(block(text(header)) + memory)


def write_nd2(path, scenes, acquired=None):
    """Scenes are stage positions, and alike. Only the first `acquired` frames are written."""
    frames = np.moveaxis(np.stack(scenes, 1), 3, 5)
    times, _, depth, height, width, count = frames.shape[:6]
    samples = frames[0, 0, 0, 0, 0, 0].size
    frames = frames.reshape(-1, height, width, count * samples)[:acquired]
    stack = {"eType": 4, "uLoopPars": {"uiCount": depth, "dZStep": VOXEL[0]}}
    points = {name: {"dPosName": name} for name in "AB"[: len(scenes)]}
    stage = {"eType": 2, "uLoopPars": {"Points": points}, "ppNextLevelEx": {"i0": stack}}
    clock = {"uiCount": times, "dStart": 0.0, "dPeriod": 1000 * INTERVAL, "dDuration": 0.0}
    planes = {
        f"a{at}": {
            "sDescription": NAMES[at],
            "uiCompCount": samples,
            "uiColor": 0xFF00,
            "uiModalityMask": 0x1 | 0x200,  # Fluorescence, by laser scanning.
            "pFluorescentProbe": {
                f"m_{kind}Spectrum": {"pPoint": {"Point0": {"dWavelength": WAVELENGTHS[at] - x}}}
                for kind, x in [("Excitation", 30.0), ("Emission", 0.0)]
            },
        }
        for at in range(count)
    }
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": frames[0, 0].nbytes}
    attributes |= {"uiComp": count * samples, "uiSequenceCount": len(frames)}
    attributes |= dict.fromkeys(["uiBpcInMemory", "uiBpcSignificant"], 8 * frames.itemsize)
    picture = {"bCalibrated": True, "dCalibration": VOXEL[1], "dObjectiveNA": APERTURE}
    picture |= {"dRefractIndex1": IMMERSION}
    picture |= {"sPicturePlanes": {"uiCount": count, "sPlaneNew": planes}}
    experiment = {"eType": 1, "uLoopPars": clock, "ppNextLevelEx": {"i0": stage}}
    chunks = {
        b"ImageAttributesLV!": _variant("SLxImageAttributes", attributes),
        b"ImageMetadataSeqLV|0!": _variant("SLxPictureMetadata", picture),
        b"ImageMetadataLV!": _variant("SLxExperiment", experiment),
    } | {b"ImageDataSeq|%d!" % at: bytes(8) + x.tobytes() for at, x in enumerate(frames)}

    def chunk(name, content, room=4072):
        return struct.pack(f"<IIQ{room}s", 0x0ABECEDA, room, len(content), name) + content

    data, index = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, content in chunks.items():
        index += name + struct.pack("<QQ", len(data), len(content))
        data += chunk(name, content)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(data))
    path.write_bytes(data + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index))


def _variant(name, value):
    """Nikon's binary form of nested metadata."""
    kind = {bool: 1, int: 3, float: 6, str: 8, dict: 11}[type(value)]
    head = bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        body = b"".join(_variant(*item) for item in value.items())
        sizes = struct.pack("<IQ", len(value), len(head) + 12 + len(body))
        return head + sizes + body + bytes(8 * len(value))
    if isinstance(value, str):
        return head + f"{value}\0".encode("utf-16-le")
    return head + struct.pack({1: "<?", 3: "<I", 6: "<d"}[kind], value)


def write_zarr(path, scenes, version="0.5", groups=("A", "B")):
    """One scene is the root; more are groups. Each has a second level and a label image."""
    root = zarr.open_group(path, mode="w", zarr_format=3 if version == "0.5" else 2)
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    scale = [{"type": "scale", "scale": [1, 1, *(1000 * size for size in VOXEL)]}]
    pyramid = {
        "axes": axes,
        "datasets": [{"path": level, "coordinateTransformations": scale} for level in ("s0", "s1")],
        "coordinateTransformations": [{"type": "scale", "scale": [1000 * INTERVAL, 1, 1, 1, 1]}],
    }
    channels = [{"label": name, "color": "00FF00"} for name in NAMES]
    about = {"multiscales": [pyramid], "omero": {"channels": channels}}
    for name, scene in zip(groups, scenes, strict=False):
        group, data = root if len(scenes) == 1 else root.require_group(name), scene.swapaxes(1, 2)
        group.create_array("s0", data=data, chunks=(1, 2, 3, 64, 64))
        group.create_array("s1", shape=data[..., ::2, ::2].shape, dtype=data.dtype)
        group.attrs.update({"ome": about | {"version": version}} if version == "0.5" else about)
        group.create_group("labels", attributes={"multiscales": [pyramid]})


WRITERS = {".czi": write_czi, ".lif": write_lif, ".nd2": write_nd2, ".ome.zarr": write_zarr}
