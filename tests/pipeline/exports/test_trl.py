from pathlib import Path

from tests.needs import library, tool
from tests.pipeline.exports.awkward import (
    CALLING,
    CALLING_COLUMNS,
    EXPORTED,
    FIRST_CALLS,
    LAST_CALL,
    run_of,
)
from worldloom.pipeline import export

IGNORED = -100


def test_sft_trainer_takes_a_step_with_loss_on_the_answers_alone(awkward, tmp_path):
    folder = str(tool("smolvlm"))
    torch, transformers, trl, datasets = map(library, ("torch", "transformers", "trl", "datasets"))
    torch.set_num_threads(1)
    export(awkward, "trl", tmp_path / "sft")
    rows = datasets.load_dataset(str(tmp_path / "sft"), split="train", cache_dir=str(tmp_path))
    small = {"longest_edge": 64}  # one token for each image
    processor = transformers.AutoProcessor.from_pretrained(
        folder, do_image_splitting=False, size=small, max_image_size=small, image_seq_len=1
    )
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    settings = trl.SFTConfig(
        str(tmp_path / "model"),
        max_length=None,
        max_steps=1,
        per_device_train_batch_size=len(rows),
        optim="sgd",
        learning_rate=0.01,
        use_cpu=True,
        bf16=False,
        save_strategy="no",
        report_to="none",
    )
    trainer = trl.SFTTrainer(model, settings, train_dataset=rows, processing_class=processor)

    [batch] = trainer.get_train_dataloader()
    trained_on = [processor.decode(row[row != IGNORED]).strip() for row in batch["labels"]]
    turns = [turn for messages, _ in EXPORTED.values() for turn in messages]
    answers = [f"{text}<end_of_utterance>" for role, text in turns if role == "assistant"]
    assert sorted(trained_on) == sorted(answers)
    image_tokens = (batch["input_ids"] == model.config.image_token_id).sum(dim=1)
    assert sorted(image_tokens.tolist()) == [0, 1, 1, 2, 2, 3]

    # Only what the images pass through, so that a change shows that they were seen.
    weight = model.model.connector.modality_projection.proj.weight
    before = weight.detach().clone()
    assert 0 < trainer.train().training_loss < 20
    assert weight.isfinite().all()
    assert not torch.equal(weight, before)


def test_the_collator_puts_a_loss_on_the_calls_that_are_targets(tmp_path):
    transformers, trl, datasets = map(library, ("transformers", "trl", "datasets"))
    export(run_of(tmp_path / "run", {"c": CALLING}, **CALLING_COLUMNS), "trl", tmp_path / "sft")
    rows = datasets.load_dataset(str(tmp_path / "sft"), split="train", cache_dir=str(tmp_path))
    template = (Path(trl.__file__).with_name("chat_templates") / "qwen3_vl.jinja").read_text()
    small = {"longest_edge": 64}
    processor = transformers.AutoProcessor.from_pretrained(
        tool("smolvlm"), do_image_splitting=False, size=small, max_image_size=small, image_seq_len=1
    )
    processor.chat_template = template.replace("<|image_pad|>", "<image>")
    collate = library("trl.trainer.sft_trainer").DataCollatorForVisionLanguageModeling
    batch = collate(processor, completion_only_loss=True)(list(rows))
    trained_on = [processor.decode(row[row != IGNORED]) for row in batch["labels"]]
    assert trained_on == [f"{reply}<|im_end|>\n" for reply in (FIRST_CALLS, LAST_CALL)]
    whole = processor.decode(batch["input_ids"][1])
    assert all(
        text in whole for text in ("Adds two", '"sum": 99', "<tool_response>\n2.1", "<image>")
    )
