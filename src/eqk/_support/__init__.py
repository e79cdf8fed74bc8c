"""What any program needs: errors, the machine, files that are whole, and printing."""
