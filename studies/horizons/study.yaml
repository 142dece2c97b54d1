seeds: [11, 12, 13, 14, 15]
cases:
  maze: {}
baselines: [fixed-short, fixed-long]
to_match: [fixed-short, fixed-long, multiplicative, by-distance]
evaluate: {instances: 200, horizons: [6, 12, 24]}
arms:
  fixed-short: {curriculum.horizon: 10}
  fixed-long: {curriculum.horizon: 24}
  multiplicative: {curriculum.horizon: {kind: multiplicative, min: 5, max: 24, every: 3}}
  adaptive: {curriculum.horizon: {kind: adaptive, min: 5, max: 24, step: 2, every: 2}}
  by-distance: {curriculum.horizon: {kind: distance, min: 3, max: 12, step: 1, slack: 1.5}}
