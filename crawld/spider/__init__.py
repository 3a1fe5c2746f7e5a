"""The base class of spiders, and the spider that a job file describes."""
