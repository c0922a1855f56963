"""Renders finished results as Markdown, HTML, JUnit XML and terminal text."""
