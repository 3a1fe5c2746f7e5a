"""Jobs with `fleet = true`, which several daemons crawl together through PostgreSQL."""
