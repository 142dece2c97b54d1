# Cloning the policy's own successes, on Sokoban levels that need from 1 to 12 moves.
environments:
  boxes: {kind: sokoban, scenes: {procedural: 300}, actions_per_turn: 1, solution: {min: 1, max: 12}}

splits: {train: 0.7, validation: 0.1, test: 0.2}
held_out: {share: 0}
agent: small
curriculum: {rounds: 6, steps: 5000}
datasets: [{kind: filtered_bc, per: episode}]
train: {kind: small, supervised: {steps: 150, epochs: 1000}}   # so that every arm takes all its steps
evaluate: {horizon: 18, instances: null, agent: {kind: small, temperature: 0}}
engine: {kind: local, workers: 1}
