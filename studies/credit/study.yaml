seeds: [11, 12, 13, 14, 15]
cases:
  sokoban:
    environments.boxes:
      {kind: sokoban, scenes: {procedural: 300}, actions_per_turn: 1, solution: {min: 1, max: 5}}
  views:
    environments.rooms:
      kind: views
      scenes: {procedural: 40, rooms: 1}
      instances_per_scene: 8
      image: {size: 32, format: png, field_of_view: 90}
      ending: arrive
      roll: false
      actions_per_turn: 1
    splits: {train: 0.45, validation: 0.15, test: 0.4}
    curriculum.rounds: 6
baselines: [episode]
to_match: [episode]
arms:
  episode: {datasets.0.credit: episode}
  graph: {datasets.0.credit: graph}
