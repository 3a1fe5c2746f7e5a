"""`[alerts]`: telling someone when a trouble begins, and when it is over."""
