"""Pure statistical functions: intervals, significance tests, agreement and prediction-powered inference."""
