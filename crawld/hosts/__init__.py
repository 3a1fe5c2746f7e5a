"""When a host may be fetched: in one process, and across several."""
