"""Copies a whole database to a file, from a file, or to another database."""
