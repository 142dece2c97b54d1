site_name: Worldloom
site_dir: build/site
use_directory_urls: false         # so that the site also opens from a folder
theme:
  font: false                     # no request leaves the site
  features: [content.code.copy, navigation.footer, search.highlight]
plugins: [search, offline]
validation: {anchors: warn, omitted_files: warn}
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
nav:
  - Home: index.md
  - Tutorial: quickstart.md
  - Concepts: concepts.md
  - Gallery: gallery.md
  - Guides:
      - Generating data at scale: guides/generate-data.md
      - Reading datasets: guides/read-data.md
      - Writing curricula: guides/curricula.md
      - Your own scenes: guides/own-scenes.md
      - Your own tasks: guides/own-tasks.md
      - Model agents: guides/model-agents.md
      - Tool calls: guides/tool-calls.md
      - Training between rounds: guides/train.md
      - Evaluating: guides/evaluate.md
      - Auditing datasets: guides/audit.md
      - The report: guides/report.md
      - Importing rollouts: guides/import.md
      - Exporting: guides/export.md
      - Copying and publishing: guides/copy.md
      - Other RL trainers: guides/rl-loops.md
      - Serving environments: guides/serve.md
      - Kubernetes: guides/kubernetes.md
      - Monitoring: guides/monitoring.md
      - Troubleshooting: guides/troubleshooting.md
  - Environments:
      - View planning: environments/views.md
      - Photographs: environments/photographs.md
      - Navigation: environments/navigation.md
      - Sokoban, FrozenLake and mazes: environments/grids.md
      - Manipulation: environments/manipulation.md
      - Robots driven by code: environments/robot-code.md
      - Web sites: environments/web.md
      - SVG icons: environments/svg.md
      - Gymnasium: environments/gymnasium.md
  - Methods:
      - Dialogues: methods/dialogues.md
      - Spatial questions: methods/spatial.md
      - World models: methods/world-models.md
      - Reasoning from the simulator: methods/reasoning.md
      - Curricula and credit: methods/curricula.md
      - Rules and rewards: methods/rewards.md
      - Collapse diagnostics: methods/diagnostics.md
      - The small policy: methods/small-policy.md
      - The Hugging Face trainer: methods/huggingface.md
      - Sources: methods/sources.md
  - Extending:
      - An environment: extending/environment.md
      - An agent: extending/agent.md
      - A dataset kind: extending/dataset.md
      - A stage: extending/stage.md
      - Other plug-ins: extending/other-parts.md
  - Reference:
      - Recipe keys: reference/recipe.md
      - Commands: reference/cli.md
      - Python: reference/python.md
      - Recipes and runs: reference/runs.md
      - The Loader: reference/loader.md
      - Status and verify: reference/status.md
      - Doctor: reference/doctor.md
      - Engines: reference/engines.md
      - Input and its limits: reference/input.md
      - Stored format: reference/format.md
  - Internals:
      - Architecture: internals/architecture.md
      - Rendering: internals/rendering.md
  - Results: results.md
  - Benchmarks: benchmarks.md
  - Limitations: limitations.md
