"""The crawl loop, its scheduler and host politeness."""
