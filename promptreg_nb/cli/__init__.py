"""The promptreg command: arguments and papermill, no logic."""
