seeds: [11, 12, 13, 14, 15]
cases:
  sokoban: {}
baselines: [plain]
arms:
  plain: {}
  world-model: {train.auxiliary: {state: 1, transition: 1}}
