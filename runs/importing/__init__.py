"""Turns a file that an agent left behind into a held run."""
