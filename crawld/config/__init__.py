"""Typed models of the TOML files, and their error messages."""
