"""How often the robot exam's scripted agents succeed, and what an episode costs.

    python -m benchmarks.exam [SEEDS]

Each seed draws a scene and one instance in it. The reference solutions were written on others.
"""

import os
import sys

from worldloom.agents import Episode
from worldloom.agents.replies import format_reply
from worldloom.core.seeds import seeded
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.robot_code.solutions.programs import reference_program
from worldloom.generators.robot_code.tasks import TASKS

TARGET = 0.9


def solved(task: str, program: str, seeds: int) -> int:
    exam, count = ENVIRONMENTS.parse({"kind": "robot_code", "task": task}), 0
    for seed in range(seeds):
        rng = seeded("exam benchmark", task, seed)
        scene = exam.scene_class(exam, str(seed), exam.draw_scene(rng).spec)
        [instance] = scene.draw_instances(rng, 1)
        with Episode(scene, instance, 1, seed) as episode:
            episode.respond(format_reply([program]))
            count += episode.success
    return count


def cpu_seconds() -> float:
    """The sandboxes' time included."""
    return sum(os.times()[:4])


def main() -> None:
    seeds, missed = int(sys.argv[1]) if len(sys.argv) > 1 else 100, []
    solved("reach", reference_program("reach"), 1)  # loads the renderer
    print(f"{'task':<10}{'idle':>9}{'reference':>11}{'CPU s an episode':>18}")
    for task in TASKS:
        idle, start = solved(task, "robot.finish()", seeds), cpu_seconds()
        reference = solved(task, reference_program(task), seeds)
        cost = (cpu_seconds() - start) / seeds
        print(f"{task:<10}{f'{idle}/{seeds}':>9}{f'{reference}/{seeds}':>11}{cost:>18.2f}")
        missed += [task] * bool(idle or reference < TARGET * seeds)
    if missed:
        sys.exit(f"Idle should score 0 and the reference {TARGET:.0%} in: {', '.join(missed)}")


if __name__ == "__main__":
    main()
