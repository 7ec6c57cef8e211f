"""Tells measurements from what the scanner, or a workstation, made of them."""

import re

from oncomri.io.dicom import fields, vendors
from oncomri.io.dicom.tags import Tags

EXPORT_MARK = "ONCOMRI"

_MAP = "a computed map"
_CALCULATED_B = "images calculated for a b-value that was not acquired"
_NOT_MAGNITUDE = "phase, real or imaginary images"
_PROJECTION = "a projection or reformat"
_SUBTRACTION = "a subtraction"

_BY_IMAGE_TYPE = {
    "a map exported by OncoMRI": EXPORT_MARK,
    "an ADC map": r"[ED]?ADC([ _].*)?|EXP|EXPONENTIAL|ATTNTD",
    _CALCULATED_B: r"CALC[ _]?B.*|COMPUTED.*|[CS]DWI|SYNTHETIC.*",
    _MAP: r"(COL_?)?FA(_.*)?|TENSOR.*|DIFFUSION_ANISO|(.*[ _]|T[12])?MAP|TTP|MTT|PEI|WASH.?(IN|OUT)|K_?TRANS",
    _NOT_MAGNITUDE: r"[PRI]|[PRI]_(FFE|SE|IR)|PHASE|REAL|IMAGINARY",
    _PROJECTION: r"(.*[ _])?(MIP|MPR|MINIP)([ _].*)?|PROJECTION.*|PJN|REFORMATTED|MAXIMUM|SCREEN SAVE",
    _SUBTRACTION: r"SUB|SUBTRACT.*",
    "a localiser": r"LOCALIZER",
}
# Workstations mark their results only as DERIVED, and copy the source's b-value into them.
_BY_DESCRIPTION = {
    "an ADC map": r"(?<![A-Z])[ED]?ADC(?![A-Z])|APPARENT DIFF|DIFFUSION COEF|EXPONENTIAL|AVDC",
    _CALCULATED_B: r"CALC|COMPUTED|SYNTH|MAGIC|(?<![A-Z])CDWI",
    _MAP: r"FRACTIONAL ANISO|(?<![A-Z])(COL)?FA$",
    _PROJECTION: r"(?<![A-Z])(MIP|MPR)(?![A-Z])",
    _SUBTRACTION: r"(?<![A-Z])SUB(TRACT|(?![A-Z]))",
}
# Siemens names a result after the range of b-values that went into it, as in *ep_b50_800.
_B_RANGE = re.compile(r"_b\d+_\d+")


def image_type(tags: Tags, vendor: str) -> frozenset[str]:
    """The words of a frame's type, wherever its vendor keeps them."""
    texts = [
        tags.text(fields.FRAME_TYPE) or tags.text(fields.IMAGE_TYPE),
        tags.text(fields.COMPLEX_COMPONENT),
    ]
    if vendor == vendors.SIEMENS:
        texts.append(tags.text(vendors.SIEMENS_XA_IMAGE_TYPE))
    elif vendor == vendors.PHILIPS:
        texts.append(tags.text(vendors.PHILIPS_IMAGE_TYPE))
    elif vendor == vendors.GE and tags.number(vendors.GE_COMPONENT) in (1, 2, 3):
        texts.append("PHASE")
    return frozenset(word.strip() for word in "\\".join(texts).upper().split("\\")) - {""}


def why_unusable(tags: Tags, words: frozenset[str], sequence: str, description: str) -> str | None:
    for reason, pattern in _BY_IMAGE_TYPE.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return reason
    if re.search(r"mm\^?(2|²)/s", tags.text(fields.RESCALE_TYPE), re.IGNORECASE):
        return "an ADC map"
    if _B_RANGE.search(sequence):
        return _CALCULATED_B
    if not words & {"DERIVED", "SECONDARY"}:
        return None
    # The protocol's own name, which starts the description, may mention the maps that it will make.
    own = description.removeprefix(tags.text(fields.PROTOCOL_NAME))
    if "TRACEW" in words and re.search(r"_b\d+t?$", sequence):
        return None
    return next((why for why, pattern in _BY_DESCRIPTION.items() if re.search(pattern, own.upper())), None)
