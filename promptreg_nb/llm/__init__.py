"""Model calls: the client, its response cache and budget, wire protocols, transport and local models."""
