"""Reading, checking and storing recipes."""
