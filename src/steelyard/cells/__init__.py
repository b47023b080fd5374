"""The rules from a cell to a value: missing markers, numbers, dates, levels, labels and roles."""
