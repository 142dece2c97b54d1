"""What the commands other than `run`, `verify`, `import` and `export` do."""
