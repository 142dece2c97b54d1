# Multiple-choice questions about camera moves in generated houses.
environments:
  rooms: {kind: views, scenes: {procedural: 10}, image: {size: 256}}
splits: {train: 0.8, validation: 0.2}
curriculum: {episodes: 100, horizon: 15}
datasets:
  - {kind: view_to_path, samples: 200, replies: plain}
