"""The store of a fleet. Importing any module of this package needs psycopg."""
