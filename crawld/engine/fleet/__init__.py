"""The engine of a job that several daemons crawl together: the usual parts, and what they add."""
