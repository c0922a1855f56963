"""Wire protocols: request bodies, response parsing and error classification."""
