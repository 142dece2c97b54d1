# Two recordings of real photographs, on which nothing is trained or tuned.
environments:
  photos:
    kind: recording
    scenes: {path: "../../../shared/data/photos/*"}
    image: {size: 140}

splits: {train: 1}
curriculum: {episodes: 100, horizon: 10}
datasets: [{kind: camera_motion, questions: [direction], samples: 400, replies: plain}]
engine: {kind: local, workers: 1}
