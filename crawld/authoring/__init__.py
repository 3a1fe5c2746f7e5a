"""Writes a job from an example, and mends it after a redesign."""
