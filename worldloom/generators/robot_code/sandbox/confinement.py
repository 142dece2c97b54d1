"""Starting Python in namespaces that hold only its own libraries and NumPy, under seccomp.

Namespaces alone would let a program start unlimited processes, hold memory outside its address
space, and read the kernel's keyring. A limit on processes would not do, since root is exempt.
"""

import ctypes
import errno
import functools
import mmap
import os
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from worldloom.core.errors import InputError

PACKAGES = Path(np.__file__).resolve().parent.parent  # the folder that holds NumPy
# All that a program finds in its environment.
VARIABLES = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

_SYSTEM_LIBRARIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache")
_NAMESPACES = ("--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534")
# With a first process of its own, bubblewrap would leave an orphan for each program.
_PROCESS = ("--as-pid-1", "--cap-drop", "ALL", "--new-session", "--die-with-parent")
_PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
_PYTHON_OPTIONS = ("-S", "-P", "-B", "-u", "-X", "utf8")
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000 | errno.EPERM
_ALLOWED = (
    # Files, all of which are read-only, and the pipes that it is given.
    *("open", "openat", "close", "read", "readv", "pread64", "write", "writev", "lseek", "fcntl"),
    *("stat", "lstat", "fstat", "newfstatat", "statx", "access", "faccessat", "faccessat2"),
    *("readlink", "readlinkat", "getdents64", "getcwd", "dup", "dup2", "dup3"),
    # Memory.
    *("brk", "mmap", "mremap", "munmap", "mprotect", "madvise"),
    # Time and signals.
    *("clock_gettime", "clock_getres", "gettimeofday", "time", "times", "getrusage"),
    *("nanosleep", "clock_nanosleep", "poll", "ppoll", "select", "pselect6", "restart_syscall"),
    *("rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack"),
    # Starting and ending.
    *("execve", "arch_prctl", "set_tid_address", "set_robust_list", "rseq", "futex", "prlimit64"),
    *("getpid", "gettid", "getuid", "geteuid", "getgid", "getegid", "getrandom", "uname"),
    *("sched_getaffinity", "sched_yield", "exit", "exit_group"),
)
_MASKED_EQUAL, _MMAP_FLAGS = 7, 3


@contextmanager
def python_command(is_confined: bool) -> Iterator[tuple[list[str], list[int]]]:
    """The start of a command line, and the descriptors that the process must inherit."""
    python = [str(_PYTHON), *_PYTHON_OPTIONS]
    if not is_confined:
        yield python, []
        return
    if (bubblewrap := shutil.which("bwrap")) is None:
        raise FileNotFoundError("bubblewrap is not installed")
    with tempfile.TemporaryFile(buffering=0) as rules:
        rules.write(_seccomp_filter())
        rules.seek(0)
        options = [*_NAMESPACES, *_PROCESS, *_mounts(), "--seccomp", str(rules.fileno())]
        yield [bubblewrap, *options, *python], [rules.fileno()]


@functools.cache
def check_sandbox() -> None:
    """Raises InputError unless a program can be confined here."""
    try:
        with python_command(is_confined=True) as (command, inherited):
            trial = subprocess.run(
                [*command, "-c", ""],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=inherited,
                env=VARIABLES,
            )
        if trial.returncode:
            raise OSError(trial.stderr.decode(errors="replace").strip() or "Python did not start")
    except OSError as error:
        raise InputError(
            f"the agent's code needs a sandbox, and none is available ({error}). The sandbox "
            "requires Linux with user namespaces and, on Debian: apt-get install bubblewrap "
            "libseccomp2. To run that code with all your rights instead, set `sandbox: false`"
        ) from error


@functools.cache
def _mounts() -> list[str]:
    """There is no /proc, /dev or /tmp, and nothing can be written."""
    prefix = Path(sys.base_prefix).resolve()
    shown = [*map(Path, _SYSTEM_LIBRARIES), prefix / "lib", prefix / sys.platlibdir, _PYTHON]
    real = {path: path.resolve() for path in shown if path.exists()}
    # Other packages may hold anything, and Worldloom holds the solutions.
    packages = {Path(folder).resolve() for folder in site.getsitepackages([sys.base_prefix])}
    inside = [
        folder for folder in sorted(packages) if any(map(folder.is_relative_to, real.values()))
    ]
    hidden = [folder for folder in inside if folder.is_dir()]
    options: list[object] = []
    for path in dict.fromkeys(real.values()):
        options += ["--ro-bind", path, path]
    for link, path in real.items():
        if link != path:  # mounted a second time, a folder would show what is hidden in it
            options += ["--symlink", path, link]
    for path in hidden:
        options += ["--tmpfs", path]
    for path in (PACKAGES / "numpy", PACKAGES / "numpy.libs"):
        options += ["--ro-bind-try", path, path]
    for path in (*hidden, Path(os.sep)):
        options += ["--remount-ro", path]
    return [*map(str, options), "--chdir", os.sep, "--hostname", "robot"]


class _Condition(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("comparison", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


@functools.cache
def _seccomp_filter() -> bytes:
    """For this processor. Raises OSError if libseccomp is missing or fails."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(_FAIL)))
    # Shared memory is kept whole while any page of it is mapped, so the limit would miss the rest.
    is_private = _Condition(_MMAP_FLAGS, _MASKED_EQUAL, mmap.MAP_SHARED, 0)
    try:
        for name in _ALLOWED:
            # The number is negative if this processor has no such call.
            if (number := library.seccomp_syscall_resolve_name(name.encode())) >= 0:
                conditions = (1, ctypes.byref(is_private)) if name == "mmap" else (0, None)
                _check(library.seccomp_rule_add_array(context, _ALLOW, number, *conditions))
        with tempfile.TemporaryFile() as file:
            _check(library.seccomp_export_bpf(context, file.fileno()))
            file.seek(0)
            return file.read()
    finally:
        library.seccomp_release(context)


def _check(status: int) -> None:
    if status:
        raise OSError(-status, "libseccomp could not build the filter")
