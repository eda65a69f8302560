"""Probes: `catalog` stores them, `looking` makes the request, and the rest decide what its answer proves."""
