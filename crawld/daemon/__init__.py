"""Many jobs in one process: job directory, timetable, control socket, console and systemd."""
