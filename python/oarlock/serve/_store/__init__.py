"""A folder of tables that survives a kill at any moment. docs/table-folder.md gives its format."""
