"""The content-addressed response cache and its SQLite store."""
