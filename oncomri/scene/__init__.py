"""MRML nodes <-> series and results. Imports slicer and vtk, never Qt."""
