# A small language model plays Sokoban on the CPU, and its tokens are stored for training.
version: 1
name: model-agent
seed: 1
output: runs/model-agent

environments:
  sokoban:
    kind: sokoban
    scenes: {procedural: 10}
    instances_per_scene: 2

# It is too small to solve much. For a larger one behind vLLM:
#   {kind: openai, model: Qwen/Qwen2.5-7B-Instruct, endpoints: [http://localhost:8000/v1]}
agent:
  kind: transformers
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  max_tokens: 16
  temperature: 0.7
  window: 2
  token_budget: 1024

curriculum:
  rounds: 1
  episodes: 8
  group: 2
  horizon: 3
