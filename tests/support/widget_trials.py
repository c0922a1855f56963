"""Runs a workbench trial synchronously."""

import queue


def run_trial(view, prompt, case_id=None):
    """Start a trial of `prompt` in `view`, wait until it ends, and return its final status."""
    events = queue.Queue()
    view.emit_event = lambda _, status: events.put(status)
    view.start_trial(prompt, case_id)
    while (status := events.get(timeout=120))["state"] == "running":
        pass
    return status
