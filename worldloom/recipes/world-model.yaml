# Five worlds in one run, with exact world-model labels. Needs the `robots` and `svg` extras.
version: 1
name: world-model
seed: 5
output: runs/world-model

environments:                     # `weight` is each one's part of the episodes and samples
  sokoban: {kind: sokoban, scenes: {procedural: 30}, observation: image, weight: 3}
  lakes: {kind: frozenlake, scenes: {procedural: 30}, observation: both, slip: 0.2, weight: 3}
  houses: {kind: navigation, scenes: {procedural: 10}, instances_per_scene: 4, weight: 2}
  arm: {kind: manipulation, scenes: {procedural: 10}, instances_per_scene: 2, horizon: 6}
  icons: {kind: svg, scenes: {procedural: 20}, horizon: 3}

agent: {kind: expert, noise: 0.3} # mistakes, and how to recover from them

curriculum:
  rounds: 1
  episodes: 200
  horizon: 12

datasets:                         # each is made from the worlds that can give it
  - {kind: state_estimation, samples: 90}
  - {kind: transition_prediction, samples: 90}
  - {kind: inverse_dynamics, samples: 90}
  - {kind: world_model_dialogue, samples: 60}
  - {kind: hindsight, samples: 40}
