"""Market data and tables: readers, indicators, labels and scaling."""
