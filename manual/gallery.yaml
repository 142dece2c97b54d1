# A few samples of each dataset kind, in the gallery's order.
seed: 7
environments:
  rooms: {kind: views, scenes: {procedural: 3}, instances_per_scene: 4, image: {size: 192}, weight: 3}
  houses:
    kind: views
    scenes: {procedural: 2}
    instances_per_scene: 3
    image: {size: 192, field_of_view: 80}
    start: {tilt: 0}
    agent: walkthrough
  boxes: {kind: sokoban, scenes: {procedural: 4}, observation: image, agent: expert}
  lakes: {kind: frozenlake, scenes: {procedural: 4}, agent: expert, actions_per_turn: 1}
  sites: {kind: web, scenes: {procedural: 1}, instances_per_scene: 2, agent: expert, weight: 0.4}

splits: {train: 1}
curriculum: {episodes: 40, horizon: 14}

datasets:
  - {kind: path_to_view, samples: 2, environments: [rooms]}
  - {kind: view_to_path, samples: 2, environments: [rooms]}
  - {kind: action_sequence, samples: 2, environments: [rooms]}
  - {kind: view_distance, samples: 2, environments: [rooms]}
  - {kind: view_planning, samples: 2, environments: [rooms]}
  - {kind: hindsight, samples: 2, environments: [rooms]}
  - {kind: locate, samples: 2, environments: [rooms]}
  - {kind: spatial_questions, samples: 2, environments: [houses], frames: {min: 4, max: 6}, replies: plain}
  - {kind: camera_motion, samples: 2, environments: [houses], replies: plain}
  - {kind: state_estimation, samples: 2, environments: [boxes]}
  - {kind: transition_prediction, samples: 2, environments: [boxes]}
  - {kind: inverse_dynamics, samples: 2, environments: [boxes]}
  - {kind: world_model_dialogue, samples: 2, environments: [boxes]}
  - {kind: next_page, samples: 2, format: open}
  - {kind: page_hindsight, samples: 2}
  - {kind: filtered_bc, episodes: 2, per: episode, environments: [lakes]}
  - {kind: rl_groups, environments: [lakes]}

engine: {kind: local, workers: 1}
