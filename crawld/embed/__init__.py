"""crawld inside another program. `crawld` itself exports what is public here."""
