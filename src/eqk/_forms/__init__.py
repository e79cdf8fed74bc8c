"""The fold behind every fit: rows to a small value that merges."""
