"""Runs SQL on a folder of tables.

sqlglot parses each statement. oarlock finds the nearest rows and makes every change. DuckDB, which
sees only rows in memory and may open no file, computes whatever else a query asks.
"""
