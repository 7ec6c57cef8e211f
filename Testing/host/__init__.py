"""Runs the real module files outside Slicer: MRML from slicer-core, and Qt under PythonQt's rules."""
