# Policy gradients on pictures of Sokoban. From text, saying where things are would be mere copying.
environments:
  boxes:
    kind: sokoban
    scenes: {procedural: 300}
    observation: image
    image: {size: 48}
    actions_per_turn: 1
    solution: {min: 1, max: 5}

splits: {train: 0.7, validation: 0.1, test: 0.2}
held_out: {share: 0}
agent: small
curriculum: {rounds: 16, steps: 1500, group: 8, horizon: 6}
datasets: [{kind: rl_groups, credit: episode}]
train: {kind: small}
evaluate: {every: 4, horizon: 9, instances: null, agent: {kind: small, temperature: 0}}
engine: {kind: local, workers: 1}
