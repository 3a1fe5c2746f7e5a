"""The spider that a job file describes."""
