"""Evidence and conclusions, as plain data."""
