"""The forms of a prompt: where its text is read from, and how it is rendered for a case."""
