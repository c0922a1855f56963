"""The built-in check kinds. Each `build_*_check` parses an argument once and returns a `CheckFunction`."""
