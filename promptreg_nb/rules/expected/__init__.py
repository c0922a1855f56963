"""Compares a reply with the expected answer of its case."""
