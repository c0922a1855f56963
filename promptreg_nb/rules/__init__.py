"""Vetoes and checks: compiling them, applying those that code decides, and listing the judge's questions."""
