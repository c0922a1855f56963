"""Restores the cases, rules and settings that a change removes from the previous suite."""
