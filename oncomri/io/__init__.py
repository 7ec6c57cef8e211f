"""Files <-> series and results."""

read_dwi = read_dce = None
