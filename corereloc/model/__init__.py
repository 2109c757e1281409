"""Plain result records: what the API returns and what reports render."""
