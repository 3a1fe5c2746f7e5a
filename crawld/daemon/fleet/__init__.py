"""Jobs with `fleet = true`. Importing any module of this package needs psycopg."""
