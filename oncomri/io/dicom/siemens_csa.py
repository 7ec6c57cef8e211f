"""Values in the private blobs of Siemens files."""

import re
import struct

_ENTRY = struct.Struct("<64si4siii")
_ITEM = struct.Struct("<4i")
_MAX_ITEMS = 16
_PER_B = re.compile(rb"sDiffusion\.al(BValue|Averages)\[(\d+)\]\s*=\s*(\d+)")


def csa_numbers(blob: bytes, name: bytes) -> tuple[float, ...]:
    """The numbers under one name in a CSA image header. Empty if they are absent or damaged."""
    found = re.search(rb"(?<![A-Za-z_])" + name + rb"\0", blob) if blob.startswith(b"SV10") else None
    if not found:
        return ()
    values = []
    try:
        offset = found.start() + _ENTRY.size
        for _ in range(min(_ENTRY.unpack_from(blob, found.start())[4], _MAX_ITEMS)):
            length = _ITEM.unpack_from(blob, offset)[1]
            offset += _ITEM.size
            if text := blob[offset : offset + length].partition(b"\0")[0].strip():
                values.append(float(text))
            offset += -(-length // 4) * 4
    except (struct.error, ValueError):
        return ()
    return tuple(values) if all(abs(value) < 1e30 for value in values) else ()


def averages_by_b(protocol: bytes) -> dict[float, float]:
    """The averages set for each b-value, from the protocol's text, which omits every zero."""
    entries = {(name, int(index)): float(value) for name, index, value in _PER_B.findall(protocol)}
    indices = sorted((index for name, index in entries if name == b"Averages"), reverse=True)
    return {entries.get((b"BValue", index), 0.0): entries[b"Averages", index] for index in indices}
