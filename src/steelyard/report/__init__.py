"""Results to the terminal, to plots and to HTML."""
