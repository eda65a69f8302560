"""Replays recorded conversations as a tool loop, and kills the agent at every write."""
