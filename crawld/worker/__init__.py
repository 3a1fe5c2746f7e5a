"""The process that holds one open run, and the server that it is forked from."""
