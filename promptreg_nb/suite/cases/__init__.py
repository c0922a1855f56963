"""Parses, validates and serializes test cases."""
