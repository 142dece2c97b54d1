"""The system calls that a program may make, as a seccomp filter.

Namespaces alone would let it start processes without end, hold memory outside its address space,
and read the kernel's keyring. A limit on processes would not do, since root is exempt from it.
"""

import ctypes
import errno
import functools
import mmap
import tempfile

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


class _Condition(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("comparison", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


@functools.cache
def seccomp_filter() -> bytes:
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
