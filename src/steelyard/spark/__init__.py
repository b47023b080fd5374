"""steelyard on Spark DataFrames."""
