"""The embedded store, in a job's state.db."""
