# Explore 200 slippery lakes as text, with labels that respect the slip.
version: 1
name: frozenlake
seed: 3
output: runs/frozenlake

environments:
  lakes:
    kind: frozenlake
    scenes: {procedural: 200}
    size: 5
    slip: 0.2

agent: {kind: frontier}

curriculum:
  rounds: 2
  episodes: 2000
  group: 4
  horizon: {kind: additive, min: 5, max: 10, step: 5}

datasets:
  - {kind: path_to_view, samples: 500}
  - {kind: view_to_path, samples: 500, length: {min: 2, max: 3}}
