"""Analyses built on the pipeline: blame, ablation, calibration and the comparison of two runs."""
