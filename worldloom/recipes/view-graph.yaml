# Make every kind of view dataset, from one graph of each of 16 procedural houses.
version: 1
name: view-graph
seed: 11
output: runs/view-graph

environments:
  rooms:
    kind: views
    scenes: {procedural: 16}
    instances_per_scene: 8
    image: {size: 256}
    roll: false                   # as in the published training runs

agent: {kind: frontier}

curriculum:
  rounds: 2
  episodes: 120
  group: 2
  horizon: {kind: list, turns: [10, 20]}

datasets:
  # One turn: an action list and its outcome.
  - {kind: path_to_view, samples: 100, distractors: hard}
  - {kind: view_to_path, samples: 100, distractors: hard}
  - {kind: action_sequence, samples: 100}
  # One turn: the fewest actions between two views.
  - {kind: view_distance, samples: 100}
  - {kind: view_distance, name: view_distance_choice, format: choice, samples: 100}
  # Whole episodes, with moves written out, chosen among four, or both.
  - {kind: view_planning, samples: 100, actions_per_turn: 2}
  - {kind: view_planning, name: view_planning_choice, format: choice, samples: 50}
  - {kind: view_planning, name: view_planning_mixed, format: mixed, samples: 50}
  - {kind: hindsight, samples: 100}
  # A pose, from other views and the overhead map.
  - {kind: locate, samples: 50}
