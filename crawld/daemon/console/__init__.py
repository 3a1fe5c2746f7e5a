"""The telnet console: a Python prompt inside the daemon."""
