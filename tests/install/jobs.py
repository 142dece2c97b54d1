"""What each install must be able to do, in an empty folder and with no network but loopback."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.isolation import isolate
from tests.needs import ROOT, shared

LAKES = {"lakes": {"kind": "frozenlake", "scenes": {"procedural": 4}, "observation": "image"}}
ONE_SCENE = {"scenes": {"procedural": 1}, "instances_per_scene": 1}


class Installed:
    """Runs the programs of a clean environment, which see nothing of the checkout."""

    def __init__(self, home):
        self._bin = Path(home, "bin")

    def call(self, program, *arguments, status=0):
        variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        command = [self._bin / program, *map(str, arguments)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout + done.stderr * bool(status)

    def worldloom(self, *arguments, status=0):
        return self.call("worldloom", *arguments, status=status)

    def value(self, expression):
        """As Python prints it, given the last `run`."""
        code = f"import worldloom; run = worldloom.open('run'); print({expression})"
        return self.call("python", "-c", code).splitlines()[-1]

    def doctor(self):
        """The verdict on each extra. Nothing may have failed."""
        found = re.findall(r"^(\w+) +extra (\w+)", self.worldloom("doctor"), re.M)
        return {extra: verdict for verdict, extra in found}

    def run(self, **keys):
        """Runs and verifies a small recipe in which nothing may go wrong. Gives its status."""
        usual = {"output": "run", "failure_budget": 0, "curriculum": {"episodes": 4, "horizon": 6}}
        Path("recipe.yaml").write_text(json.dumps(usual | keys))
        self.worldloom("run", "recipe.yaml", "--workers", 1)
        self.worldloom("verify", "run", "--workers", 1)
        status = json.loads(self.worldloom("status", "run", "--json"))
        assert status["complete"] and status["tables"]["steps"]["rows"]
        return status


def base(installed):
    assert set(installed.doctor().values()) == {"absent"}
    installed.worldloom("run", "quickstart", "--output", "run")
    installed.worldloom("verify", "run")
    installed.worldloom("report", "run")
    installed.worldloom("export", "run", "--format", "llamafactory", "--to", "data")
    assert Path("run/report.html").stat().st_size > 100_000
    assert installed.value("len(next(iter(worldloom.Loader('run', 64))))") == "64"
    assert not Path(installed.value("worldloom.__file__")).is_relative_to(ROOT)
    refusal = installed.worldloom("plan", "robot-exam", status=2)
    assert "pip install '.[robots]'" in refusal and len(refusal.splitlines()) == 1


def beam(installed):
    installed.run(environments=LAKES, engine="beam")


def gcs(installed):
    installed.call("python", "-c", "import fsspec; fsspec.get_filesystem_class('gs')")


def gl(installed):
    rooms = {"kind": "views", "image": {"size": 64}, **ONE_SCENE}
    status = installed.run(environments={"rooms": rooms}, render={"backend": "gl"})
    assert status["tables"]["frames"]["rows"]


def gym(installed):
    installed.run(environments={"cliff": {"kind": "gymnasium", "id": "CliffWalking-v1"}})
    assert installed.value("'text' in run.to_gymnasium('cliff').reset(seed=0)[0]") == "True"


def huggingface(installed):
    installed.run(environments=LAKES, datasets=[{"kind": "state_estimation", "samples": 4}])
    assert installed.value("run.to_huggingface()[0]['images'][0].size") == "(256, 256)"


def k8s(installed):
    from tests.pipeline.cluster.kubernetes.control_plane import ControlPlane
    from tests.pipeline.cluster.kubernetes.recipes import kustomized

    with ControlPlane(Path.cwd()) as plane:
        plane.start()
        plane.apply(*kustomized("overlays/trial"))
        plane.put_secret("s3", {"AWS_ACCESS_KEY_ID": "trial", "AWS_SECRET_ACCESS_KEY": "trial"})
        os.environ["KUBECONFIG"] = plane.kubeconfig("member")
        recipe = ROOT / "k8s/overlays/trial/recipe.yaml"
        installed.worldloom("submit", recipe, "--set", "cluster.image=lab/worldloom")
        assert len(json.loads(installed.worldloom("jobs", "--json"))) == 1


def lerobot(installed):
    rooms = {"kind": "views", "image": {"size": 32}, **ONE_SCENE}
    installed.run(environments={"rooms": rooms}, curriculum={"episodes": 2})
    exported = "__import__('worldloom.pipeline').pipeline.export(run, 'lerobot', 'robot')"
    assert installed.value(f"{exported}['complete']") == "True"


def meshopt(installed):
    code = (
        "import meshopt, numpy as np\n"
        "from worldloom.render.mesh_files.gltf_compression import Meshopt, decode_meshopt\n"
        "rows = np.eye(3, dtype='f4')\n"
        "data = meshopt.encode_gltf_buffer(rows, 'ATTRIBUTES')\n"
        "view = Meshopt(buffer=0, byteLength=0, byteStride=12, count=3, mode='ATTRIBUTES')\n"
        "assert decode_meshopt('a.glb', data, view) == rows.tobytes()"
    )
    installed.call("python", "-c", code)


def ray(installed):
    status = installed.run(environments=LAKES, engine="ray")
    os.environ["HOME"] = str(Path.cwd())
    Path("ray_bootstrap_config.yaml").write_text("{}")  # or Ray would ask which cloud this is
    options = "address='local', num_cpus=1, include_dashboard=False, _node_ip_address='127.0.0.1'"
    started = f"__import__('ray').init({options})"
    read = installed.value(f"{started} and len(run.to_ray('steps', split=None).take_all())")
    assert int(read) == status["tables"]["steps"]["rows"]


def robots(installed):
    tables, exam = {"kind": "manipulation", **ONE_SCENE}, {"kind": "robot_code", **ONE_SCENE}
    keys = {"agent": "expert", "curriculum": {"episodes": 2, "horizon": 6}}
    status = installed.run(environments={"tables": tables, "exam": exam}, **keys)
    assert status["rounds"][0]["metrics"]["success"] == 1


def scans(installed):
    scenes = {"path": str(shared("data/rgbd/living_room"))}
    rooms = {"kind": "views", "scenes": scenes, "instances_per_scene": 1, "image": {"size": 64}}
    installed.run(environments={"rooms": rooms})


def svg(installed):
    status = installed.run(environments={"icons": {"kind": "svg", **ONE_SCENE}}, agent="expert")
    assert status["rounds"][0]["metrics"]["success"] == 1


def train(installed):
    """The small policy, and then an adapter for a tiny vision-language model."""
    from tests.models.weights import tiny_vision_model

    keys = {"environments": LAKES, "datasets": ["rl_groups"]}
    keys["curriculum"] = {"rounds": 2, "episodes": 4, "group": 2, "horizon": 2}
    model = {"kind": "transformers", "model": tiny_vision_model(Path.cwd() / "m"), "max_tokens": 4}
    for agent, trainer in (("small", "small"), (model, {"kind": "huggingface", "update": "grpo"})):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            installed.run(agent=agent, train=trainer, **keys)
            assert [*Path("run/checkpoints").glob("round-2-*/*.safetensors")]


def trl(installed):
    installed.call("python", "-c", "from worldloom.pipeline.loops.trl import EpisodeGRPOTrainer")


def vllm(installed):
    """PyPI's build needs a GPU to do any work, so this goes as far as loading our client."""
    installed.call("python", "-c", "import worldloom.models.vllm.client; from vllm import LLM")
    agent = "agent={kind: vllm, model: m}"
    installed.worldloom("plan", "frozenlake", "--no-trial", "--set", agent)


def wandb(installed):
    os.environ["WANDB_MODE"] = "offline"
    installed.run(environments=LAKES, wandb="lakes")
    assert list(Path().glob("wandb/offline-run-*/*.wandb"))


def web(installed):
    sites = {"kind": "web", "depth": 1, **ONE_SCENE}
    keys = {"agent": "expert", "curriculum": {"episodes": 1, "horizon": 10}}
    status = installed.run(environments={"sites": sites}, **keys)
    assert status["rounds"][0]["metrics"]["success"] == 1


EXTRAS = (
    beam,
    gcs,
    gl,
    gym,
    huggingface,
    k8s,
    lerobot,
    meshopt,
    ray,
    robots,
    scans,
    svg,
    train,
    trl,
    vllm,
    wandb,
    web,
)
JOBS = {"wheel": base, "git": base} | {job.__name__: job for job in EXTRAS}

if __name__ == "__main__":
    isolate()
    name, installed = sys.argv[1], Installed(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = os.environ["WORLDLOOM_CACHE"] = f"{folder}/cache"
        assert JOBS[name] is base or installed.doctor()[name] == "ok"
        JOBS[name](installed)
