seeds: [11, 12, 13]
cases:
  rotations: {}
dataset: camera_motion
only: {motion: [turn_left, turn_right, look_up, look_down]}
baselines: [mismatched]
transfer: photos.yaml
controls:
  mismatched: {of: trained, agent: "studies.plugins.probe:ProbeWithWrongImage"}
arms:
  trained: {}
evaluate:
  agent: {kind: "studies.plugins.probe:Probe", model: facebook/dinov2-small, concurrency: 1}
