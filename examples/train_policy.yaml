# Policy gradients on Sokoban, in a few CPU minutes. Longer tasks join as the horizon grows.
environments:
  boxes: {kind: sokoban, scenes: {procedural: 300}, actions_per_turn: 1, solution: {min: 1, max: 6}}
splits: {train: 0.8, validation: 0.2}
held_out: {share: 0}
agent: small
curriculum:
  rounds: 12
  steps: 1500
  group: 8
  horizon: {kind: distance, min: 2, max: 6, every: 2, slack: 1.5}
datasets: [rl_groups]
train: {kind: small}
evaluate: {every: 2, horizon: 9, instances: 200, agent: {kind: small, temperature: 0}}
