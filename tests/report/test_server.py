"""`worldloom report --serve`, over a run in a bucket."""

import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest

from tests.report.reading import data_in, go, open_tab, shows
from tests.runs import LAKES, cli, command, environment, make_run, rows
from worldloom.report import write_report


@contextmanager
def served(url):
    pipes = {"stdout": subprocess.PIPE, "text": True, "env": environment()}
    with subprocess.Popen(command("report", url, "--serve"), **pipes) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.terminate()
    assert server.returncode == 130


def status_of(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers)) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.status


@pytest.mark.slow
def test_any_row_of_a_run_in_a_bucket_is_reached(browser, bucket, tmp_path):
    def grown(rounds):
        return make_run(
            tmp_path,
            output=f"{bucket}/run",
            environments={"lakes": LAKES | {"observation": "both", "image": {"size": 32}}},
            curriculum={"rounds": rounds, "episodes": 60},
            datasets=[{"kind": "path_to_view", "samples": 20}],
        )

    run, page = grown(1), browser.new_page()
    in_file = data_in(write_report(run.url, tmp_path / "report.html"))
    held = {row["id"] for row in in_file["samples"] + in_file["episodes"]}
    with served(run.url) as url, page:
        sample = next(row for row in rows(run, "samples") if row["id"] not in held)
        page.goto(f"{url}#samples/{sample['id']}")
        shows(page, ".sample .heading code", sample["id"])
        assert page.locator(".sample img").count() == len(sample["images"]) > 0
        page.locator(".facts a").first.click()
        page.wait_for_selector(".nodes .node")
        assert page.inner_text(".map-card h1") == sample["scene"].removeprefix("lakes/")

        run = grown(2)
        page.reload()
        open_tab(page, "episodes")
        page.get_by_label("round").select_option("2")
        wanted = [row for row in rows(run, "episodes") if row["round"] == 2]
        page.get_by_text(f"1 to 50 of {len(wanted)}").wait_for()
        listed = page.locator(".item strong").all_inner_texts()
        page.get_by_role("link", name="Next", exact=True).click()
        page.get_by_text(f"51 to {len(wanted)}").wait_for()
        listed += page.locator(".item strong").all_inner_texts()
        assert sorted(listed) == sorted(row["episode"] for row in wanted)
        page.get_by_label("outcome").select_option("success")
        shows(page, ".pager", f"{sum(row['success'] for row in wanted)} episodes")
        assert page.locator(".stage img").count() == 1
        go(page, "episodes/nothing")
        shows(page, ".chosen", "This run has no episode nothing.")

        root = url.rsplit("/", 2)[0]
        assert status_of(f"{url}samples") == 200
        assert status_of(f"{url}samples?start=x") == 400
        assert status_of(f"{root}/samples") == status_of(f"{root}/") == 404
        assert status_of(f"{url}samples", Host="elsewhere.example") == 403


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--serve", "--round", 1], "takes no option but --port"), (["--port", 1], "needs --serve")],
)
def test_options_that_would_do_nothing_are_refused(tmp_path, options, message):
    refused = cli("report", tmp_path, *options)
    assert refused.returncode == 2 and message in refused.stderr
