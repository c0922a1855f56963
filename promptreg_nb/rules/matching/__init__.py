"""Finding literals and banned regexes in a reply."""
