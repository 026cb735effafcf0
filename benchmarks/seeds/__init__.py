"""Large data, written straight into the tables."""
