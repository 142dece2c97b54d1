"""The report's page of audits, in Chromium."""

from tests.report.kinds import MARKUP
from tests.runs import LAKES, make_run
from tests.supervision.audit import planted


def test_a_shortcut_is_shown_though_the_run_was_never_audited(visit, tmp_path):
    run = make_run(tmp_path, environments={"lakes": LAKES}, curriculum={"episodes": 2, "rounds": 1})
    rows = planted.rows_of(planted.text_choice, 100, "long")
    planted.store(run.url, [row | {"environment": MARKUP} for row in rows])
    page = visit(run)
    page.click("td a:has-text('flagged')")
    row = page.locator(".audit tr", has=page.locator("strong.bad", has_text="longest option"))
    assert "100%" in row.inner_text() and "25%" in row.inner_text()
    assert MARKUP in page.text_content(".audit .fault")
