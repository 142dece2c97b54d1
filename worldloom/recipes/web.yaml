# A scripted agent searches generated sites in Chromium, with a growing horizon. Needs the `web` extra.
version: 1
name: web
seed: 3
output: runs/web

environments:
  sites:
    kind: web
    scenes: {procedural: 15}      # shops, wikis and forms
    depth: {min: 1, max: 5}       # a search takes about 5 turns for each level of depth
    instances_per_scene: 5

splits: {train: 0.6, validation: 0.2, test: 0.2}
agent: {kind: searcher}           # knows no answers; or `expert`, `random` or a model

curriculum:
  rounds: 3
  episodes: 10
  group: 1
  horizon: {kind: multiplicative, min: 10, max: 30}

datasets:
  - {kind: next_page, samples: 20}
  - {kind: page_hindsight, samples: 15}
  - {kind: filtered_bc}

evaluate: {every: 3, horizon: 30, horizons: [10, 20]}
