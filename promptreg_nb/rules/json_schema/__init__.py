"""Linting a JSON Schema, and validating values against it."""
