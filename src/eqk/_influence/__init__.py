"""How rows and groups of rows bear on a fit, and what it would be without them."""
