"""What a baseline holds beside its rows, and how two reports are compared."""
