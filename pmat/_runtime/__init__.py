"""Matrices' storage, and the gate that every op passes: plans, targets, overlap and tracing."""
