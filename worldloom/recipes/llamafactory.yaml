# LLaMA-Factory fine-tunes a small model between rounds, on the CPU. Needs `llamafactory-cli`.
version: 1
name: llamafactory
output: runs/llamafactory

environments:
  rooms:
    kind: sokoban
    scenes: {procedural: 20}

agent: {kind: frontier}           # a model agent would play with each new adapter

curriculum:
  rounds: 2
  episodes: 40
  horizon: 6

datasets:
  - {kind: action_sequence, samples: 8}

train:
  kind: command
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  # For `submit`, add `image` and `gpus`. A file of your own is listed as `files: [sft.yaml]`.
  # LLaMA-Factory resumes by itself from the newest checkpoint in {output}.
  run: |
    cat > sft.yaml <<END
    stage: sft
    do_train: true
    finetuning_type: lora
    template: smollm2
    dataset: train
    learning_rate: 1.0e-3
    num_train_epochs: 1
    per_device_train_batch_size: 2
    logging_steps: 1
    save_steps: 2
    save_total_limit: 2
    report_to: none
    END
    llamafactory-cli train sft.yaml dataset_dir={data} output_dir={output} seed={seed} \
      model_name_or_path={model} adapter_name_or_path={adapter}
