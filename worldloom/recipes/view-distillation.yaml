# View-graph distillation at its published size: explore, distil, and fine-tune, 3 times. 8 GPUs.
#   worldloom submit view-distillation --output s3://BUCKET/views
# The settings are those of "Planning with the Views" (arXiv 2605.29563). Ours differ in that:
# - A run has one trainer. Each round plays as many episodes as 61 PPO steps do, but with fixed
#   weights, and the closing 1,001 PPO steps are left out. They would be a run of their own.
# - The rooms are procedural. For ScanNet, give `scenes: {path: "s3://BUCKET/scans/*"}`.
# - The graph keeps all rounds, and no sample is repeated. The original starts anew in each.
# - Distances follow shortest paths, with lengths counted in actions, not in turns.
# - Dialogues search for a target that is out of sight, and some recover from a mistake or estimate.
# - There is no reward of 0.01 for each valid turn, and no `<observation>` block is asked for.
version: 1
name: view-distillation
output: runs/view-distillation

environments:
  rooms:
    kind: views
    scenes: {procedural: 300}
    instances_per_scene: 14       # about the 3,419 train tasks of the original
    image: {size: 512}
    step: 0.5
    turn: 30
    roll: false

agent:                            # replies in <action> blocks, as the datasets then do too
  kind: openai
  model: Qwen/Qwen2.5-VL-7B-Instruct
  serve: {replicas: 8, arguments: [--max-model-len=16384]}
  max_tokens: 512
  token_budget: 14000
  concurrency: 512

curriculum:
  rounds: 3
  episodes: 7808                  # 61 steps of 128
  horizon: 10

datasets:
  - {kind: view_planning, per_scene: 20, length: {min: 3, max: 5}, actions_per_turn: 3}
  - {kind: view_distance, per_scene: 15, length: {min: 2, max: 5}}
  - {kind: view_distance, name: view_distance_choice, format: choice, per_scene: 15, length: {min: 2, max: 5}}

train:
  kind: command
  image: lab/llamafactory         # any with LLaMA-Factory and DeepSpeed
  gpus: 8
  run: |
    cat > sft.yaml <<END
    stage: sft
    do_train: true
    finetuning_type: full
    template: qwen2_vl
    dataset: train
    cutoff_len: 16384
    learning_rate: 1.0e-5
    lr_scheduler_type: cosine
    warmup_ratio: 0.1
    weight_decay: 0.01
    num_train_epochs: 3
    per_device_train_batch_size: 1
    gradient_accumulation_steps: $((32 / {gpus}))
    val_size: 0.2
    per_device_eval_batch_size: 1
    eval_strategy: epoch
    save_strategy: epoch
    save_total_limit: 2
    load_best_model_at_end: true
    bf16: true
    report_to: none
    deepspeed: zero3.json
    END
    cat > zero3.json <<END
    {"zero_optimization": {"stage": 3, "stage3_gather_16bit_weights_on_model_save": true},
     "bf16": {"enabled": "auto"}, "gradient_clipping": "auto", "train_batch_size": "auto",
     "train_micro_batch_size_per_gpu": "auto", "gradient_accumulation_steps": "auto"}
    END
    llamafactory-cli train sft.yaml dataset_dir={data} model_name_or_path={model} output_dir={output} seed={seed}

evaluate: {horizon: 10, instances: 378}

engine: {kind: ray}
cluster:
  image: lab/worldloom:0.1
  deadline_hours: 72
  workers:
    cpu: {max: 32, spot: true}
