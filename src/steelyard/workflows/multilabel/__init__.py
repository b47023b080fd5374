"""The jobs on files, for several labels a row."""
