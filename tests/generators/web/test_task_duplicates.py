"""One task in several files. No page is visited."""

import json

import pytest

from tests.runs import make_run, rows
from worldloom.core.errors import InputError

pytestmark = pytest.mark.usefixtures("chromium")

HOSTS = ["localhost:7770", "localhost:7771"]
A, B = (f"http://{host}" for host in HOSTS)


def task(url, intent="Count the kettles.", site="shop", answer="7"):
    checks = {"eval_types": ["string_match"], "reference_answers": {"exact_match": answer}}
    return {"sites": [site] if site else [], "intent": intent, "start_url": url, "eval": checks}


def environment(path, **keys):
    return {"kind": "web_tasks", "scenes": {"path": path}, "hosts": HOSTS, **keys}


def generate(folder, learn, exam, environments, **keys):
    (folder / "learn.jsonl").write_text("\n".join(map(json.dumps, learn)))
    (folder / "exam.jsonl").write_text("\n".join(map(json.dumps, exam)))
    return make_run(folder, until="generate", environments=environments, agent="random", **keys)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (task(f"{A}/admin"), task(f"{B}/admin/", answer="8")),
        (task(A, site=None), task(B, "count the  KETTLES.", site=None, answer="8")),
        (task(f"{A}/admin"), task(f"{B}/copy/admin", site="shop-copy")),
        (task(A, f"Count the kettles at {A}/all."), task(B, f"Count the kettles at {B}/all.")),
        (task("__ONE__/admin"), task("__TWO__/admin", answer="8")),
    ],
)
def test_a_task_on_two_copies_of_a_site_is_refused(tmp_path, one, other):
    both = environment("*.jsonl", addresses={"__ONE__": f"{A}/one", "__TWO__": f"{B}/two"})
    with pytest.raises(InputError, match=r"learn.jsonl, line 1: .* also at .*exam.jsonl, line 2"):
        generate(tmp_path, [one], [task(B, "Other."), other], {"a": both})


@pytest.mark.parametrize(
    "other", [task(f"{A}/teapots"), task(f"{B}/admin", site="forum", answer="8")]
)
def test_the_same_words_on_another_page_or_site_are_another_task(tmp_path, other):
    both = {"a": environment("*.jsonl")}
    exam = [other, task(A, "Other.")]
    run = generate(tmp_path, [task(f"{A}/admin")], exam, both, splits={"test": ["exam"]})
    assert {scene["split"] for scene in rows(run, "scenes")} == {"test", "train"}


def test_two_environments_share_a_task_only_in_files_that_share_a_split(tmp_path):
    environments = {"a": environment("learn.jsonl"), "b": environment("exam.jsonl")}
    one, other = (task(url, f"Count the kettles at {url}/all.") for url in (A, B))
    with pytest.raises(InputError, match="also at"):
        generate(tmp_path, [one], [other, task(B, "Other.")], environments)
    first, second = rows(generate(tmp_path, [one], [other], environments), "scenes")
    assert first["split_key"] == second["split_key"]
