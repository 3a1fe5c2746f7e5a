"""Requests, responses, and the rules of URLs, headers and cookies."""
