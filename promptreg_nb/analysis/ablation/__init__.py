"""Ablation: measures the contribution of each section of a prompt."""
