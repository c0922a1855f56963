"""The two sides of a comparison, and how they are resolved from the suite and the options."""
