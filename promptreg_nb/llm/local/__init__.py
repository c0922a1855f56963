"""`local:` models: download, conversion to GGUF, and the in-process llama.cpp server."""
