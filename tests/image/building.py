"""Building the Dockerfile and running commands in its images, with no container engine."""

import json
import os
import ssl
import subprocess
from pathlib import Path

from tests.needs import ROOT, program

STORE = Path(os.environ.get("WORLDLOOM_IMAGE_STORE") or ROOT / ".tools/images").resolve()
BASE = "localhost/worldloom-base"
_BASE_PACKAGES = "python3,python3-venv,ca-certificates"


def buildah(*arguments, **options):
    places = ["--root", STORE / "root", "--runroot", STORE / "run", "--storage-driver", "overlay"]
    command = [program("buildah"), *places, *arguments]
    return subprocess.run(command, check=True, text=True, **options).stdout


def asked(*arguments):
    return buildah(*arguments, stdout=subprocess.PIPE).strip()


def build(target):
    """No registry need be reachable: Debian's own packages make the base."""
    STORE.mkdir(parents=True, exist_ok=True)
    if BASE not in asked("images"):
        archive = STORE / "base.tar"
        bootstrap = [program("mmdebstrap"), "--variant=minbase", f"--include={_BASE_PACKAGES}"]
        subprocess.run([*bootstrap, "bookworm", archive], check=True)
        empty = asked("from", "scratch")
        buildah("add", empty, archive, "/")
        buildah("commit", "--rm", empty, BASE)
        archive.unlink()
    # This machine's certificates are mounted while it builds, and stay out of the layers.
    (STORE / "pip.conf").write_text("[global]\ncert = /run/certificates.pem\ntimeout = 180\n")
    mounts = {STORE / "pip.conf": "/etc/pip.conf"}
    mounts[ssl.get_default_verify_paths().cafile] = "/run/certificates.pem"
    options = [f"--volume={source}:{path}:ro" for source, path in mounts.items()]
    options += ["--isolation=chroot", "--layers", "--pull=false", f"--build-arg=BASE={BASE}"]
    buildah("build", *options, f"--target={target}", f"--tag=worldloom-{target}", ROOT)


class Image:
    """A built target, mounted."""

    def __init__(self, target):
        self._container = asked("from", "--pull=false", f"localhost/worldloom-{target}")
        self.root = Path(asked("mount", self._container))
        self.config = json.loads(asked("inspect", self._container))["OCIv1"]["config"]

    def close(self):
        asked("rm", self._container)

    def command(self, words, variables=None, mounts=None, user=1000):
        """As a pod runs it: as its user, with no capabilities and a read-only root."""
        own = dict(entry.split("=", 1) for entry in self.config["Env"])
        command = [program("bwrap"), "--unshare-user", "--unshare-pid", "--die-with-parent"]
        command += ["--uid", str(user), "--gid", str(user), "--cap-drop", "ALL", "--clearenv"]
        for path in mounts or {}:  # a runtime makes mount points before the root is read-only
            (self.root / path.lstrip("/")).mkdir(parents=True, exist_ok=True)
        command += ["--ro-bind", self.root, "/", "--dev", "/dev", "--proc", "/proc"]
        command += ["--tmpfs", "/tmp", "--size", str(320 << 20), "--tmpfs", "/dev/shm"]
        for path, (source, is_read_only) in (mounts or {}).items():
            command += ["--ro-bind" if is_read_only else "--bind", source, path]
        for name, value in (own | {"HOME": "/home/worldloom"} | (variables or {})).items():
            command += ["--setenv", name, value]
        return [*map(str, command), "--chdir", self.config["WorkingDir"], *words]


if __name__ == "__main__":
    for target in "cpu", "gpu":
        build(target)
