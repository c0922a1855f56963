"""Workbooks: reading cells as displayed, writing a new file, and editing an existing one."""
