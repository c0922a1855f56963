"""Notebook widgets, charts and report.html: views of a run or a suite."""
