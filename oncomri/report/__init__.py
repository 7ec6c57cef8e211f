"""Reports: described as data in `document`, drawn by `figures`, and written as one HTML file by `html`."""

from importlib.util import find_spec


def missing_packages() -> list[str]:
    """What `figures` and `html` import, and Slicer does not ship."""
    return [name for name in ("matplotlib", "jinja2") if find_spec(name) is None]
