"""Pins what the docs show today, as the promise of a release. Run it with `make surface`."""

import sys

from tests.surface.comparing import unannounced_breaks, write_pin
from tests.surface.describing import surfaces
from tests.surface.documented import documented

today = surfaces()
if breaks := unannounced_breaks(today):
    sys.exit("\n  ".join(["Nothing was pinned, because of these breaks:", *breaks]))
for part, surface in (today | {"python": documented(today["python"])}).items():
    write_pin(part, surface)
