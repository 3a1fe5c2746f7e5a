"""Copies of the committed items in other formats and places."""
