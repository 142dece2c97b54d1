"""Pins today's public surface. Run it with `make surface`."""

import argparse
import sys

from tests.surface.comparing import compare, read_pin, write_pin
from tests.surface.describing import surfaces

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--breaking", action="store_true", help="also pin changes that break users")
may_break = parser.parse_args().breaking

today = surfaces()
changes = [compare(read_pin(part), surface) for part, surface in today.items()]
for found in changes:
    print(*(f"addition: {line}\n" for line in found.added), sep="", end="")
    print(*(f"BREAK: {line}\n" for line in found.broken), sep="", end="")
if any(found.broken for found in changes) and not may_break:
    sys.exit("Nothing was pinned. Undo the breaks, or run: python -m tests.surface --breaking")
for part, surface in today.items():
    write_pin(part, surface)
