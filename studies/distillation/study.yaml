seeds: [11, 12, 13]
cases:
  5000-steps:
    curriculum.steps: 1250
    arms:
      direct-rl: {curriculum.rounds: 10, curriculum.steps: 500, evaluate.every: 5}
  100000-steps:
    curriculum.steps: 25000
    environments.rooms.instances_per_scene: 30
    train.supervised.steps: 800
    train.policy_gradient.steps: 120
    arms:
      direct-rl: {curriculum.rounds: 10, curriculum.steps: 10000, evaluate.every: 5}
      random-graph: &more {datasets.0.samples: 2000, datasets.1.samples: 500}
      self-exploration: *more
baselines: [random-graph]
columns: {Short: short, Long: long}
transfer: house.yaml
arms:
  random: {train: null}           # an untrained network, which avoids revisits as the others do
  direct-rl: {agent: small, curriculum.group: 4, datasets: [{kind: rl_groups, credit: episode}]}
  success-only: {datasets: [{kind: filtered_bc, per: episode, episodes: 4000}]}
  random-graph:
    agent: random
    datasets: &distilled
      - {kind: view_planning, samples: 600, length: {min: 2, max: 7}}
      - {kind: hindsight, samples: 200, length: {min: 3, max: 8}}
  self-exploration: {datasets: *distilled}
