"""Reductions and scans. Each has its NumPy form, its reducer and its error bound side by side."""
