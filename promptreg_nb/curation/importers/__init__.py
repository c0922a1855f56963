"""Imports cases from chat logs and other tools' test files. No code in those files is executed."""
