# A run that is as small as can be, with rows in every table.
name: format-1
seed: 1
output: ${env:STORED_RUN}

environments:
  rooms:
    kind: views
    scenes: {procedural: 1, rooms: 1}
    instances_per_scene: 2
    image: {size: 32}
    agent: frontier
  lakes:
    kind: frozenlake
    scenes: {procedural: 2}
    instances_per_scene: 2
    slip: 0
    observation: both
    image: {size: 32}
    agent: "tests.stored.making:Sampler"

splits: {validation: 0.3}
failure_budget: 0.5

curriculum:
  episodes: 12
  group: 2
  stages:
    - {name: short, rounds: 1, horizon: 4}
    - {name: long, rounds: 1, horizon: 6, weights: {lakes: 1}, datasets: [rl_groups]}

datasets:
  - {kind: path_to_view, samples: 2, environments: [rooms]}
  - {kind: view_planning, samples: 1, environments: [rooms]}
  - {kind: action_sequence, samples: 2, environments: [lakes]}
  - {kind: transition_prediction, samples: 2, environments: [lakes]}
  - {kind: rl_groups, environments: [lakes]}

train:
  kind: command
  every: 2
  run: printf '\002\0\0\0\0\0\0\0{}' > {output}/model.safetensors  # with no tensor

evaluate: {every: 2, horizon: 4, agent: expert, environments: [lakes]}
engine: {kind: local, workers: 1}
