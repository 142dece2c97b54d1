"""Each reach for something outside is also made with no sandbox, to show that it would succeed."""

import importlib.util
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import worldloom
from tests.runs import cli, make_run, rows, write_recipe
from worldloom.core.errors import InputError
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.robot_code.sandbox import confinement, session
from worldloom.generators.robot_code.sandbox.session import Limits

STOPPED = "The program was stopped: "


def output(code, is_confined=True, serve=lambda line: b'{"result": 1}', **limits):
    return session.run_program(code, serve, Limits(**limits), 0, is_confined=is_confined)


def only_unconfined(code, sign):
    assert sign not in (confined := output(code)).splitlines(), confined
    assert sign in output(code, is_confined=False).splitlines()


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_a_program_cannot_reach_a_server(tmp_path, family):
    with socket.socket(getattr(socket, family)) as server:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else f"\0worldloom-{tmp_path.name}")
        server.listen()
        server.setblocking(False)
        code = f"import socket\nsocket.socket(socket.{family}).connect({server.getsockname()!r})"
        assert "PermissionError" in output(code)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert output(code, is_confined=False) == ""
        server.accept()[0].close()


def test_the_network_is_apart_even_without_the_filter_of_system_calls():
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.socket().connect({server.getsockname()!r})"
        with confinement.python_command(is_confined=True) as (command, _):
            del command[(at := command.index("--seccomp")) : at + 2]
            done = subprocess.run([*command, "-c", code], capture_output=True, text=True)
    assert "ConnectionRefusedError" in done.stderr


def test_a_program_cannot_read_or_change_a_file(tmp_path):
    (secret := tmp_path / "credentials").write_text("hunter2")
    only_unconfined(f"print(open({str(secret)!r}).read())", "hunter2")
    overwrite = f"open({str(secret)!r}, 'w').write('changed')"
    assert "FileNotFoundError" in output(overwrite) and secret.read_text() == "hunter2"
    assert output(overwrite, is_confined=False) == "" and secret.read_text() == "changed"


def test_a_program_inherits_no_variable_and_no_open_file(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET_KEY", "hunter2")
    code = (
        "import os\n"
        "print(sorted(set(os.environ) - {'PWD', 'LC_CTYPE'}))\n"
        "def is_open(number):\n"
        "    try: return bool(os.fstat(number))\n"
        "    except OSError: return False\n"
        "print(sum(map(is_open, range(1024))))"
    )
    with (tmp_path / "held").open("w") as held:
        os.set_inheritable(held.fileno(), True)
        assert output(code).splitlines() == [str(sorted(confinement.VARIABLES)), "4"]


def test_a_program_sees_neither_the_solutions_nor_the_simulator_nor_other_packages():
    for module in ("worldloom", "mujoco", "pytest"):
        path = importlib.util.find_spec(module).origin
        only_unconfined(f"import os\nprint(os.path.exists({path!r}))", "True")
    code = "import os, site, sys\nfor folder in site.getsitepackages([sys.base_prefix]):\n"
    listed = output(code + "    if os.path.isdir(folder): print(*os.listdir(folder))")
    assert set(listed.split()) <= {"numpy", "numpy.libs"}


def test_every_mount_is_read_only():
    folders = [part for part in confinement._mounts() if Path(part).is_absolute()]
    code = f"import os\nprint([f for f in {folders} if os.access(f, os.W_OK)])"
    assert output(code) == "[]"
    assert "Read-only file system" in output("open('/new', 'w')")


@pytest.mark.parametrize(
    "code",
    [
        "import os\nif os.fork() == 0: os._exit(0)",
        "import subprocess, sys\nsubprocess.run([sys.executable, '-c', ''])",
        "import threading\nthreading.Thread().start()",
        "import os\nos.memfd_create('outside the limit on memory')",
        "import mmap\nmmap.mmap(-1, 4096, mmap.MAP_SHARED)",
    ],
    ids=["fork", "subprocess", "thread", "memory file", "shared memory"],
)
def test_a_program_is_one_process_with_one_thread_and_only_private_memory(code):
    only_unconfined(f"{code}\nprint('done')", "done")


def test_a_program_cannot_signal_another_process():
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as ours:
        only_unconfined(f"import os\nos.kill({ours.pid}, 0)\nprint('found')", "found")
        ours.communicate(b"\n")


def test_memory_is_limited_and_the_limit_cannot_be_raised():
    take = "import mmap\nprint(len(mmap.mmap(-1, 400 << 20, mmap.MAP_PRIVATE)) >> 20)"
    assert output(take) == "400"
    assert "Cannot allocate memory" in output(take, memory_mb=256)
    lift = "import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))"
    assert "not allowed to raise" in output(lift)
    assert output("import numpy\nprint(numpy.linalg.inv([[2.0]]))", memory_mb=256) == "[[0.5]]"


@pytest.mark.parametrize(
    ("code", "limits", "reason"),
    [
        ("while True: pass", {"cpu_seconds": 1}, "it used its 1 s of processor time"),
        (
            "import signal\nsignal.signal(signal.SIGXCPU, signal.SIG_IGN)\nwhile True: pass",
            {"cpu_seconds": 1},
            "it used its 1 s of processor time",
        ),
        ("import time\ntime.sleep(999)", {"wall_seconds": 2}, "it ran for more than 2 s"),
        (
            "import os, time\nos.closerange(0, 64)\ntime.sleep(999)",
            {"wall_seconds": 2},
            "it ran for more than 2 s",
        ),
        ("while True: robot.sense()", {"calls": 5}, "it made more than 5 calls"),
        (
            "while True: robot._requests.write(b'x' * 99)",
            {},
            "it sent the robot something that is no call",
        ),
    ],
    ids=["busy", "deaf", "asleep", "closed", "calls", "endless line"],
)
def test_a_program_that_passes_a_limit_is_stopped_and_leaves_no_process(code, limits, reason):
    started = []

    def serve(line):
        started.extend(set(psutil.Process().children(recursive=True)) - before)
        return b'{"result": 1}'

    before = set(psutil.Process().children(recursive=True))
    printed = output(f"print('kept')\nrobot.sense()\n{code}", serve=serve, **limits)
    assert printed == f"kept\n{STOPPED}{reason}."
    assert len(started) >= 2 and not any(process.is_running() for process in started)


@pytest.mark.parametrize("is_confined", [True, False])
def test_a_program_dies_with_its_worker(is_confined):
    code = (
        "from worldloom.generators.robot_code.sandbox import session\n"
        "def serve(line): print(flush=True); return b'{\"result\": 1}'\n"
        "program = 'robot.sense(); import time; time.sleep(999)'\n"
        f"session.run_program(program, serve, session.Limits(), 0, is_confined={is_confined})"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        started = psutil.Process(worker.pid).children(recursive=True)
        worker.kill()
    assert len(started) == 1 + is_confined and all(map(ends, started))


def ends(process):
    """An orphan stays a zombie where the machine's first process does not wait for it."""
    with suppress(psutil.NoSuchProcess):
        for _ in range(300):
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.1)
        return False
    return True


def test_a_program_that_reads_no_reply_cannot_hold_up_the_simulator():
    code = "import time\nrobot._requests.write(b'[]\\n' * 50)\ntime.sleep(999)"
    served = []
    printed = output(code, serve=lambda line: served.append(line) or bytes(1 << 20), wall_seconds=2)
    assert printed.startswith(STOPPED) and len(served) == 1


def test_long_output_keeps_its_start_and_its_error():
    printed = output("print('first')\nprint('x' * 20_000_000)\n1 / 0", output_bytes=400)
    assert len(printed) < 500 and printed.startswith("first\nxxx") and "left out" in printed
    assert printed.endswith("In line 3: 1 / 0\nZeroDivisionError: division by zero")


def test_programs_in_many_threads_do_not_mix_and_leave_nothing_open():
    def play(number):
        return output("print(robot.sense())", serve=lambda line: b'{"result": %d}' % number)

    opened = psutil.Process().num_fds()
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(play, range(24))) == [str(number) for number in range(24)]
    assert psutil.Process().num_fds() <= opened


def test_a_sandbox_that_fails_to_start_is_a_fault_and_not_the_agents_failure(monkeypatch):
    monkeypatch.setattr(session, "_guest", lambda: "raise SystemExit('broken')")
    with pytest.raises(RuntimeError, match="did not start: broken"):
        output("print(1)")


EXAM = {"kind": "robot_code", "task": "reach", "scenes": {"procedural": 1}, "image": {"size": 32}}
ONE_EPISODE = {"agent": "expert", "curriculum": {"episodes": 1, "horizon": 1}}


@pytest.mark.parametrize("bubblewrap", [None, "echo 'no user namespaces' >&2; exit 1"])
def test_with_no_sandbox_to_be_had_a_run_is_refused_before_any_work(tmp_path, bubblewrap):
    if bubblewrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bubblewrap}\n")
        (tmp_path / "bwrap").chmod(0o755)
    recipe = write_recipe(tmp_path, environments={"exam": EXAM}, **ONE_EPISODE)
    done = cli("run", recipe, PATH=str(tmp_path))
    told = " ".join(done.stderr.split())
    assert done.returncode == 2 and "`sandbox: false`" in told
    assert ("no user namespaces" if bubblewrap else "bubblewrap is not installed") in told
    assert not (tmp_path / "recipe").exists()


def test_a_recipe_may_opt_out_but_a_stored_run_cannot_do_so_for_its_reader(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    confinement.check_sandbox.cache_clear()
    made = make_run(tmp_path, environments={"exam": EXAM | {"sandbox": False}}, **ONE_EPISODE)
    [played] = rows(made, "episodes")
    assert played["success"]
    stored, reply = worldloom.open(made.url), "<action>print(6 * 7)</action>"
    with pytest.raises(InputError, match="needs a sandbox"):
        stored.environment(played["instance"]).respond(reply)
    trusted = stored.environment(played["instance"], trust=True)
    assert "42" in trusted.respond(reply).observation.text


def test_the_self_check_tries_the_sandbox_if_the_recipe_uses_it(tmp_path, monkeypatch):
    generator = ENVIRONMENTS.parse("robot_code")
    assert generator.self_check() == "confined a program"
    monkeypatch.setenv("PATH", str(tmp_path))
    confinement.check_sandbox.cache_clear()
    with pytest.raises(InputError, match="bubblewrap is not installed"):
        generator.self_check()
    assert ENVIRONMENTS.parse({"kind": "robot_code", "sandbox": False}).self_check() is None
