"""`kind: openenv`: another program's environment, behind an OpenEnv server."""
