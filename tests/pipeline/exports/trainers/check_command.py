"""`make test-exports`: the bundled `llamafactory` recipe, with the real LLaMA-Factory."""

import os

from safetensors.numpy import load_file

from tests.needs import tool
from tests.pipeline.stages.train.trainers import logs
from worldloom import pipeline
from worldloom.storage.log import Log


def test_llamafactory_goes_on_from_its_own_adapter(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tool('llamafactory') / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    overrides = [f"train.model={tool('smollm')}", "datasets.0.samples=4"]
    run = pipeline.run(
        pipeline.load_recipe(
            "llamafactory", output=tmp_path / "run", workers=1, overrides=overrides
        )
    )
    first, second = (m.checkpoint for m in Log.open(run.url).manifests if m.checkpoint)
    assert f"Loaded adapter(s): {first.url}" in logs(run.url, "train-0002")
    before, after = (load_file(c.fetch() / "adapter_model.safetensors") for c in (first, second))
    assert all(0 < abs(after[name] - before[name]).max() < 0.01 for name in before)
    losses = [round["metrics"]["train_loss"] for round in run.status()["rounds"]]
    assert losses[1] < losses[0]
    assert pipeline.verify(run.url, workers=1).problems == []
