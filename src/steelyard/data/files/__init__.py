"""Files to typed columns, and tables back to files."""
