seeds: [11, 12, 13]
cases:
  sokoban: {}
baseline: fixed-short
to_match: [fixed-short, fixed-long, multiplicative]
arms:
  fixed-short: {curriculum.horizon: 4}
  fixed-long: {curriculum.horizon: 18}
  multiplicative: {curriculum.horizon: {kind: multiplicative, min: 4, max: 18}}
  adaptive: {curriculum.horizon: {kind: adaptive, min: 4, max: 18, every: 3}}
