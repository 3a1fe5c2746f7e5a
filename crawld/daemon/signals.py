"""What a daemon announces on `daemon.signals`. The comment beside each lists its arguments.

It also sends `memusage_warning_reached`, from `crawld.signals`.
"""

daemon_started = "daemon_started"
daemon_reloading = "daemon_reloading"
daemon_reloaded = "daemon_reloaded"  # error (None if crawld.toml was good)
daemon_stopping = "daemon_stopping"
job_state_changed = "job_state_changed"  # job, old, new (as `crawld status` shows them)
run_opened = "run_opened"  # job
run_finished = "run_finished"  # job, run (it has ended, and cannot be continued)
disk_trouble = "disk_trouble"  # job, trouble (None when it is over)
memory_limit_reached = "memory_limit_reached"  # job (which is being restarted), reason
