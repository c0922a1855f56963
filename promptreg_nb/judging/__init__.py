"""Grading by a judge model: its prompt, its votes and pairwise preferences."""
