"""`kind: recording`: posed photographs as a view graph."""
