"""The servers of ``oarlock serve`` and ``oarlock mcp``. They have no interface in Python.

`_store` keeps a folder of tables, `_sql` runs statements on it, and `_flight` and `_mcp` speak to
clients. Each uses only those before it.
"""
