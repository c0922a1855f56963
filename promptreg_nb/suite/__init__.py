"""Loads and validates what the user wrote: `suite.yaml`, cases, prompts and variants."""
