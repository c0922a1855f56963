"""The files that promptreg writes and reads back: baselines, labels, judge checks, history and run reports."""
