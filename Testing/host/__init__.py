"""Runs the real module files outside Slicer: real MRML from slicer-core, and real Qt under PythonQt's rules."""
