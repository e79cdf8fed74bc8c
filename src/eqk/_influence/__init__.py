"""How rows and groups of rows bear on a fit: exactly, and without refitting."""
