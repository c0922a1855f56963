"""Blame: attributes each regression to the prompt or setting edits that caused it."""
