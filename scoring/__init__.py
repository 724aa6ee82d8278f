"""Change-point detection and ranking. NumPy and Numba only: no I/O and no clock."""
