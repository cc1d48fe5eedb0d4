"""Reductions and scans on the CPU, beside those of another checkout."""
