# Cloning the policy's own successes, on Sokoban levels that need from 1 to 12 moves.
environments:
  boxes: {kind: sokoban, scenes: {procedural: 300}, actions_per_turn: 1, solution: {min: 1, max: 12}}

splits: {train: 0.7, validation: 0.1, test: 0.2}
held_out: {share: 0}
agent: {kind: small, temperature: 0.5}
curriculum: {rounds: 10, steps: 2500}
datasets: [{kind: filtered_bc, per: episode, replay: {rounds: 2}}]
train: {kind: small, supervised: {steps: 80, epochs: 1000}}   # so that every arm takes all its steps
evaluate: {every: 2, horizon: 18, instances: null, agent: {kind: small, temperature: 0}}
engine: {kind: local, workers: 1}
