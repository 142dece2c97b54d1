# Explore procedural rooms and make three view datasets, in about a minute on a laptop.
# `worldloom plan` checks a recipe, and `worldloom schema` lists every key.
version: 1
name: quickstart
seed: 7
output: runs/quickstart           # a folder, or a URL such as s3://bucket/prefix

environments:
  rooms:                          # a name of your choice
    kind: views
    scenes: {procedural: 12}      # or {path: "scans/**/*.ply", up: z, units: m}
    instances_per_scene: 10
    image: {size: 256, format: jpeg}

splits: {train: 0.8, validation: 0.1, test: 0.1}

agent: {kind: frontier}           # or random, or {kind: expert, noise: 0.2}

curriculum:
  rounds: 3                       # raise it later to extend the run
  episodes: 80                    # in each round
  group: 2                        # rollouts of each sampled instance
  horizon: {kind: multiplicative, min: 10, max: 30}

datasets:                         # `samples` are new ones in each round
  - {kind: path_to_view, samples: 100}
  - {kind: view_to_path, samples: 100}
  - {kind: view_planning, samples: 100}

engine: {kind: local}             # one worker for each core, unless you set `workers`
