seeds: [11, 12, 13]
cases:
  sokoban:
    environments.boxes:
      {kind: sokoban, scenes: {procedural: 300}, actions_per_turn: 1, solution: {min: 1, max: 5}}
  low-slip:
    environments.lakes: &lakes {kind: frozenlake, scenes: {procedural: 300}, actions_per_turn: 1}
    environments.lakes.slip: 0.05
  high-slip:
    environments.lakes: *lakes
    environments.lakes.slip: 0.6
baselines: [unfiltered]
arms:
  unfiltered: {}
  filtered: {curriculum.filter: {kind: top_p, p: 0.9}}
