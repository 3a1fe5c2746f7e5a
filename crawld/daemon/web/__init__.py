"""`[web]`: the status page, /metrics and /healthz."""
