"""`worldloom copy`: one or several runs as a self-contained run of few files."""
