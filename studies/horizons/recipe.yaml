# Cloning the policy's own successes, in mazes where it must search for the goal.
environments:
  mazes: {kind: maze, scenes: {procedural: 300}, instances_per_scene: 10}

splits: {train: 0.7, validation: 0.1, test: 0.2}
held_out: {share: 0}
agent: {kind: small}
curriculum: {rounds: 10, steps: 4000, turns_per_task: 100000}
datasets: [{kind: filtered_bc, per: episode, replay: {rounds: 1}}]
train: {kind: small, supervised: {steps: 30, epochs: 1000}}   # so that every arm takes all its steps
evaluate: {every: 2, horizon: 48, instances: 100}
engine: {kind: local, workers: 1}
