"""Terms tied to columns: how chunks become blocks, and what columns must hold for that."""
