"""Calibration: measures a judge against human labels and against perturbed replies."""
