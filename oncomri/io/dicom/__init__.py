"""DICOM folders as exams, and maps as DICOM.

Headers go from `tags` through `vendors` to `frames`. `series` sorts frames into parts, `diffusion` and
`dynamic` join parts into exams, `stacks` and `stations` give each frame its place, and `pixels` fills it.
"""
