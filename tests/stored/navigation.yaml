# Release 0.1.0 made `format-1-navigation` from this recipe. Its facts name slivers too.
name: navigation
output: ${env:STORED_RUN}
environments:
  homes:
    kind: navigation
    scenes: {procedural: 1, rooms: 2}
    instances_per_scene: 4
    observation: both
    image: {size: 32}
agent: {kind: expert, noise: 0.3, rules: {replies: world_modelling}}
curriculum: {episodes: 4, horizon: 6}
datasets:
  - {kind: state_estimation, samples: 4}
  - {kind: transition_prediction, samples: 4}
  - {kind: world_model_dialogue, samples: 2, episodes: all}
  - {kind: hindsight, samples: 2}
