"""Sending calls: HTTP, concurrency control, retries and the Batch API."""
