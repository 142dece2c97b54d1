"""Reads each round of a run as soon as it is finished. Start it before or while the run works."""

import sys

import worldloom

for round, loader in worldloom.Loader.rounds(sys.argv[1], 16, timeout=600, drop_last=False):
    rows = [row for batch in loader for row in batch if not row["padding"]]
    print(f"round {round}: {len(rows)} samples")  # a trainer would take its steps here
