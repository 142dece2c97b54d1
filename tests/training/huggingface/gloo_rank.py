"""One of two ranks, which does the waiting training of each recipe that it is given.

Starting a rank takes far longer than these jobs do, so they share the processes.
"""

import sys

import torch.distributed as dist

from worldloom import pipeline
from worldloom.pipeline.planning.training import job_of
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.training.running import run_jobs

if __name__ == "__main__":
    rank, meeting, *recipes = sys.argv[1:]
    dist.init_process_group("gloo", f"file://{meeting}", rank=int(rank), world_size=2)
    for recipe in recipes:
        plan = checked_plan(pipeline.load_recipe(recipe))
        job = job_of(plan, plan.schedule.pending()[0].round)
        run_jobs(plan.recipe.train, [job], int(rank), 2)
        dist.barrier()
    dist.destroy_process_group()
