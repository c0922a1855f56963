"""Plays conversations: scripted turns, tool loops and a simulated user."""
