seeds: [11, 12, 13, 14, 15]
cases:
  maze: {}
baselines: [fixed-short, fixed-long]
to_match: [fixed-short, fixed-long, multiplicative, by-distance]
evaluate: {instances: 300, horizons: [6, 12, 24]}
arms:
  fixed-short: {curriculum.horizon: 6}
  fixed-long: {curriculum.horizon: 48}
  multiplicative: {curriculum.horizon: {kind: multiplicative, min: 6, max: 48}}
  adaptive: {curriculum.horizon: {kind: adaptive, min: 6, max: 48}}
  by-distance: {curriculum.horizon: {kind: distance, min: 3, max: 24, step: 2}}
