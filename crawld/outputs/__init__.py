"""Delivery of committed items to files, tables and webhooks."""
