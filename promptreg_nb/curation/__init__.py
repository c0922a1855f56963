"""Growing and maintaining a suite: importers, suggested cases, candidates and health findings."""
