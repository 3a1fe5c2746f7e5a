"""A job's queue, pages and items on disk, and the rules that both stores apply to them."""
