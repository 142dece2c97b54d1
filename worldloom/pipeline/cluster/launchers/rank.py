"""The process of one rank that the local launcher starts."""

import os
import pickle
import signal
import sys
import traceback
from pathlib import Path

from worldloom.core.errors import InputError, WorldloomError


def main(spec_file: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to remove temporary folders
    try:
        pickle.loads(spec_file.read_bytes())()
        return
    except KeyboardInterrupt:
        status = 128 + signal.SIGTERM
    except Exception as error:
        message, status = str(error), 1
        if not isinstance(error, WorldloomError):
            traceback.print_exc()
            message = f"rank {spec_file.stem} of the trainer raised {type(error).__name__}: {error}"
        kind = "input" if isinstance(error, InputError) else "failure"
        spec_file.with_suffix(".part").write_text(f"{kind}\n{message}")
        spec_file.with_suffix(".part").rename(spec_file.with_suffix(".error"))
    os._exit(status)  # an orderly exit would wait for the other ranks


if __name__ == "__main__":
    main(Path(sys.argv[1]))
