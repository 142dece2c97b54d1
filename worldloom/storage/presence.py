"""Who is at work on a run. Drivers need no lock, but cleaning must not meet one.

Each side leaves its card before it looks for the other's, so at least one of them sees the other.
"""

import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from worldloom.core.errors import WorldloomError
from worldloom.storage.files import Store
from worldloom.storage.records import Record

FOLDER = "present"
HEARTBEAT_SECONDS = 15.0
SILENT_SECONDS = 300.0  # outlasts a store's outage and a skewed clock
_CARD_NAME = re.compile(rf"{FOLDER}/[0-9a-f]+\.json")

Role = Literal["driver", "cleaner"]


class Presence(Record):
    role: Role
    machine: str
    process: int
    time: float

    @property
    def alive(self) -> bool:
        """On this machine the process can be asked, even a suspended one. Elsewhere time tells."""
        if self.machine == _this_machine():
            return _is_running(self.process, since=self.time)
        return time.time() - self.time < SILENT_SECONDS

    def __str__(self) -> str:
        return f"process {self.process} on {self.machine.partition(' ')[0]}"


def cards(store: Store) -> dict[str, Presence]:
    """By file name. Other files in the folder are the user's, and are passed over."""
    parsed = {}
    for name in store.names(FOLDER, depth=1):
        if _CARD_NAME.fullmatch(name):
            with suppress(ValidationError):
                parsed[name] = Presence.model_validate_json(store.read_if_present(name) or b"")
    return parsed


def at_work(store: Store, role: Role) -> Presence | None:
    return next((card for card in cards(store).values() if card.role == role and card.alive), None)


@contextmanager
def heartbeat(beat: Callable[[], None]) -> Iterator[None]:
    """Call `beat` now, and at intervals for as long as the work lasts."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # the work itself will meet a lasting storage error
                beat()

    beat()
    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@contextmanager
def present(store: Store, role: Role) -> Iterator[None]:
    name = f"{FOLDER}/{uuid.uuid4().hex}.json"

    def leave_card() -> None:
        card = Presence(role=role, machine=_this_machine(), process=os.getpid(), time=time.time())
        store.put(name, card.model_dump_json().encode())

    try:
        with heartbeat(leave_card):
            store.check_conditional_writes(name)
            yield
    finally:
        with suppress(WorldloomError):
            store.delete(name)


@contextmanager
def writing(store: Store) -> Iterator[None]:
    """For all who write shards. A leftover that `clean` has condemned may be written again."""
    with present(store, "driver"):
        while at_work(store, "cleaner"):
            time.sleep(1)
        yield


def _this_machine() -> str:
    """Process numbers mean something only within one boot and one container."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()


def _is_running(process: int, since: float) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # it is another user's
    try:
        status = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return True
    state, ticks = status[0], int(status[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    # A zombie has ended, and a process that is younger than the card only has the same number.
    return state != "Z" and time.time() - age < since + 1
