"""Files to tables, tables to a schema, and both to integer rows, histories and splits."""
