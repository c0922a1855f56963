"""Runs the user's Python function as a variant, in local worker processes or on a Dask cluster."""
