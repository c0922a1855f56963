"""The one pipeline: generate, check, judge, compare, and build the report."""
