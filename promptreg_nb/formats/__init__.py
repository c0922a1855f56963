"""Readers and writers for text, JSON, YAML, CSV and workbooks. They know nothing of cases."""
