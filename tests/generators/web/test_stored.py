"""A stored run names its own hosts and judge, so its reader must agree to reach them."""

import asyncio
import json

import pytest

import worldloom
from tests.runs import make_run
from worldloom.core.errors import InputError
from worldloom.pipeline.loops.episodes import AsyncEpisode, Play


def test_a_stored_run_opens_its_live_site_only_with_trust(tmp_path, chromium, serve):
    site = serve({"/": "<p>Open at 9"})
    checks = {"eval_types": ["string_match"], "reference_answers": {"exact_match": "9"}}
    (tmp_path / "a.jsonl").write_text(
        json.dumps({"ques": "When?", "web": site.url, "eval": checks})
    )
    mine = {"kind": "web_tasks", "scenes": {"path": "a.jsonl"}, "hosts": [site.host], "pause": 0.02}
    run = worldloom.open(make_run(tmp_path, until="generate", environments={"mine": mine}).url)
    [instance] = run.instances()
    with pytest.raises(InputError, match="set `trust`"):
        run.environment(instance)
    with pytest.raises(InputError, match="set `trust`"):
        asyncio.run(AsyncEpisode.start(Play(run=run.url), instance, 0))
    assert not site.connections
    with run.environment(instance, trust=True) as episode:
        assert "Open at 9" in episode.opening.text
