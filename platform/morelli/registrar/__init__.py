"""What goes back to a registrar: the catalog with suggestions, its likely mistakes, and its duplicates."""
