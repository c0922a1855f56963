"""`promptreg init`: a new suite, with its notebooks, schema and CI workflow."""
