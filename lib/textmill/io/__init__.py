"""Reading files as tables, and writing tables as files."""
