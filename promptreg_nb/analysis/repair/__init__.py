"""Repair: rewords the edits that caused regressions, and proves the result with the gate."""
