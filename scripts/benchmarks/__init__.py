"""What `scripts/bench` runs. Load goes only to servers that it starts on loopback."""
