"""NRRD headers, attached or detached, with the volume axis in any place."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from oncomri.errors import InputError
from oncomri.io.image import LPS_TO_RAS, Image, damage_named, write_voxels
from oncomri.io.limits import MAX_TEXT_BYTES, check_size
from oncomri.io.staging import staged_file

_TYPES = {
    "i1": ("int8", "signed char"),
    "u1": ("uint8", "uchar", "unsigned char"),
    "i2": ("int16", "short", "signed short"),
    "u2": ("uint16", "ushort", "unsigned short"),
    "i4": ("int32", "int", "signed int"),
    "u4": ("uint32", "uint", "unsigned int"),
    "i8": ("int64", "longlong", "long long", "signed long long"),
    "u8": ("uint64", "ulonglong", "unsigned long long"),
    "f4": ("float",),
    "f8": ("double",),
}
_ENCODINGS = {"raw": "raw", "gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2"}
_ENCODINGS |= dict.fromkeys(("ascii", "text", "txt"), "text")
_SPATIAL_KINDS = ("domain", "space", "???", "none")
_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "um": 0.001, "microns": 0.001}


def open_nrrd(path: Path) -> Image:
    """`fields` holds the key/value pairs, and the volume axis's "axis label" and "axis unit"."""
    with damage_named(path):
        basic, fields, header_size = _read_header(path)
        missing = [name for name in ("type", "sizes", "encoding") if name not in basic]
        if missing:
            raise ValueError(f"its header has no {missing[0]!r} line")
        sizes = [int(size) for size in basic["sizes"].split()]
        check_size(sizes, path.name)
        if len(sizes) not in (3, 4):
            raise InputError(f"{path.name} has {len(sizes)} dimensions. Give a volume or a series of them.")
        axis = _volume_axis(basic) if len(sizes) == 4 else None
        count = 1 if axis is None else sizes.pop(axis)
        for name in ("label", "unit"):
            words = _quoted(basic.get(name + "s", ""))
            if axis is not None and len(words) == 4:
                fields["axis " + name] = words[axis]
        if "measurementframe" in basic:
            fields["measurement frame"] = basic["measurementframe"]
        fields["space"] = basic.get("space", "")
        dtype, encoding = _dtype(basic), _ENCODINGS.get(basic["encoding"].lower())
        data_name = basic.get("datafile", "")
        if encoding is None or data_name.startswith("LIST") or re.search(r"%\d*d ", data_name):
            raise InputError(f"{path.name} is in hex or in several data files. Save it again as one .nrrd.")
        data_path = path.parent / data_name if data_name else path
        offset = _after_lines(data_path, 0 if data_name else header_size, int(basic.get("lineskip", 0)))
        skip = int(basic.get("byteskip", 0))
        if skip < 0:
            skip = max(data_path.stat().st_size - offset - count * math.prod(sizes) * dtype.itemsize, 0)
        return Image(
            path,
            shape=(count, *sizes[::-1]),
            dtype=dtype,
            ijk_to_ras=_geometry(basic, axis),
            data_path=data_path,
            encoding=encoding,
            offset=offset,
            decoded_offset=skip,
            volume_axis=0 if axis is None else 3 - axis,
            fields=fields,
            notes=() if "space" in basic else ("The file names no space, so its axes are taken as LPS.",),
        )


def measurement_to_ras(fields: Mapping[str, str]) -> np.ndarray:
    """The matrix that takes a gradient, as the header writes it, to RAS."""
    frame = _vectors(fields["measurement frame"]).T if "measurement frame" in fields else np.eye(3)
    return _space_to_ras(fields["space"]) @ frame


def _read_header(path: Path) -> tuple[dict[str, str], dict[str, str], int]:
    basic, fields = {}, {}
    with path.open("rb") as file:
        if not file.readline(16).startswith(b"NRRD"):
            raise ValueError("it does not start with a NRRD header")
        while line := file.readline(MAX_TEXT_BYTES).decode(errors="replace").rstrip("\r\n"):
            if file.tell() > MAX_TEXT_BYTES:
                raise ValueError("its header does not end")
            entry = re.match(r"([^#].*?)(:=|: )(.*)", line)
            if entry and entry[2] == ":=":
                fields[entry[1]] = re.sub(r"\\([n\\])", lambda m: m[1].replace("n", "\n"), entry[3])
            elif entry:
                basic[entry[1].lower().replace(" ", "")] = entry[3].strip()
        return basic, fields, file.tell()


def _after_lines(path: Path, start: int, lines: int) -> int:
    if not lines:
        return start
    with path.open("rb") as file:
        file.seek(start)
        return start + sum(len(line) for _, line in zip(range(lines), file, strict=False))


def _dtype(basic: Mapping[str, str]) -> np.dtype:
    name = re.sub(r"_t$|(?<=short) int$|(?<=long) int$", "", basic["type"].lower())
    for code, names in _TYPES.items():
        if name in names:
            return np.dtype((">" if basic.get("endian") == "big" else "<") + code)
    raise ValueError(f"its voxel type, {name!r}, is not a number")


def _volume_axis(basic: Mapping[str, str]) -> int:
    directions = re.findall(r"none|\(.*?\)", basic.get("spacedirections", ""))
    if "none" in directions:
        return directions.index("none")
    kinds = basic.get("kinds", "").lower().split()
    return next((axis for axis, kind in enumerate(kinds) if kind not in _SPATIAL_KINDS), 3)


def _quoted(text: str) -> list[str]:
    return re.findall(r'"(.*?)"', text)


def _vectors(text: str) -> np.ndarray:
    return np.array([vector.split(",") for vector in re.findall(r"\((.*?)\)", text)], float)


def _space_to_ras(space: str) -> np.ndarray:
    initials = "".join(word[:1] for word in space.split("-")) if "-" in space else space
    return np.diag({"RAS": [1.0, 1, 1], "LAS": [-1.0, 1, 1]}.get(initials.upper()[:3], [-1.0, -1, 1]))


def _geometry(basic: Mapping[str, str], volume_axis: int | None) -> np.ndarray:
    matrix = np.eye(4)
    if "spacedirections" in basic:
        matrix[:3, :3] = _vectors(basic["spacedirections"])[:3, :3].T
    elif "spacings" in basic:
        spacings = [float(s) for axis, s in enumerate(basic["spacings"].split()) if axis != volume_axis]
        matrix[:3, :3] = np.diag(spacings)
    if "spaceorigin" in basic:
        matrix[:3, 3] = _vectors(basic["spaceorigin"])[0, :3]
    unit = [*_quoted(basic.get("spaceunits", "")), "mm"][0]
    matrix[:3] = _space_to_ras(basic.get("space", "")) @ matrix[:3] * _MILLIMETRES.get(unit, 1.0)
    return matrix


def write_nrrd(path: Path, values: np.ndarray, ijk_to_ras: np.ndarray, fields: Mapping[str, str]) -> None:
    """Write (k, j, i) values, uncompressed."""
    columns = (LPS_TO_RAS @ ijk_to_ras)[:3].T + 0.0
    vectors = [f"({','.join(map(repr, column))})" for column in columns.tolist()]
    lines = [
        "NRRD0004",
        f"type: {_TYPES[values.dtype.str[1:]][0]}",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, values.shape[::-1]))}",
        f"space directions: {' '.join(vectors[:3])}",
        "kinds: domain domain domain",
        "endian: little",
        "encoding: raw",
        f"space origin: {vectors[3]}",
    ]
    for key, value in fields.items():
        name = re.sub(r"^#|[:\r\n\\]", "_", key)
        lines.append(name + ":=" + re.sub(r"\r\n?|\n", r"\\n", value.replace("\\", "\\\\")))
    with staged_file(path) as stream:
        stream.write("\n".join([*lines, "", ""]).encode())
        write_voxels(stream, values)
