"""Documented input limits. Each is well above real use, and input that exceeds one is refused."""

MAX_FILE_BYTES = 256 * 1024**2
# Depth of nested lists and mappings, in JSON or YAML.
MAX_NESTING = 64
# Values that the aliases of one YAML file may repeat, and characters in them.
MAX_ALIAS_VALUES = 2_000_000
MAX_ALIAS_CHARS = MAX_FILE_BYTES
# Rows times columns, up to a sheet's last used cell.
MAX_SHEET_CELLS = 20_000_000
MAX_REPLY_CHARS = 1_000_000
