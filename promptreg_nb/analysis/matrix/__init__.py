"""The matrix: several prompts and models gated against one old side, and the cheapest that passes."""
