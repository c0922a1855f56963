"""Pure decision logic: from the graded samples of both sides to a verdict."""
