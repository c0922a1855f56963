"""The values that every layer shares: cases, settings, samples, labels and reports."""
