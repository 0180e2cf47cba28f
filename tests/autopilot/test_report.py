"""What a campaign's report tells, of made-up results in every ending."""

import errno
import json
import re
import shutil
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from made_up_campaigns import LR, MadeUp
from markdown_it import MarkdownIt

from autopilot.campaign import Campaign
from autopilot.editing import patch_file
from autopilot.ledger import BASELINE, FINALIST, LOOK, SEARCH, STEPS, Trial
from autopilot.proposals import ProposalValidator
from autopilot.report import write_report
from autopilot.report.document import Code, Curves, Paragraph, Table, Trials, read_document
from lab.cleanup.remove import plan_gc, plan_rm
from lab.config.recipes import Recipe
from lab.config.resolve import resolve
from lab.query.impact import Impact
from lab.query.rows import Rows
from lab.store.catalog import Catalog

PATCH = "--- a/toy.py\n+++ b/toy.py\n@@ -1 +1 @@\n-old\n+new\n"
HOSTILE = (
    "<script>alert(1)</script> | ``` ![x](http://example.invalid/x.png) [y](javascript:z) **b** &amp; "
    "</td></table><img src=x> \\| www.example.invalid _i_ \x1b[2Jend"
)


@pytest.fixture
def made(lab, copier, monkeypatch):
    """Without the search's ideas, which take Optuna to make and have a test of their own."""
    monkeypatch.setattr("autopilot.report.next_steps.search_ideas", lambda _: [])
    return MadeUp(lab, copier)


def written(made):
    made.write()
    assert "could not be" not in made.markdown
    return read_document(made.dir)


def blocks(document, title, kind=object):
    (section,) = (one for one in document.sections if one.title == title)
    return [block for block in section.blocks if isinstance(block, kind)]


def words(document, title):
    return "\n".join(getattr(block, "text", "") for block in blocks(document, title))


def rate_of(made):
    return json.loads((made.dir / "champion.json").read_text())["train"]["lr"]


def test_a_confirmed_gain_leads_with_its_numbers_and_offers_a_middling_policy(made, lab):
    told = made.confirmed().write()
    document = read_document(made.dir)
    assert document.verdict.text.startswith("The result is confirmed: ")
    assert "score 0.9 against 0.4 on 4 seeds each, a difference of +0.5 [" in document.verdict.text
    assert document.lead[1].rows == [["lr", "0.01", "0.05"]] and rate_of(made) == 0.05
    middling = next(trial for trial in made.ledger.trials if trial.score == 0.89)
    policy = lab.run(middling.run_id).dir / "checkpoints/count.txt"
    assert (made.dir / "champion-policy.txt").resolve() == policy
    assert "number 3 of its 4 scored runs, whose mean is 0.9" in made.markdown
    assert told.startswith(document.verdict.text) and len(told.splitlines()) < 20
    assert all(str(path) in told for path in (policy, made.dir / "champion.json", made.dir / "report.html"))

    finalist, baseline = blocks(document, "Learning curves", Curves)[0].curves
    ends = [
        json.loads((run.dir / "metrics.jsonl").read_text().splitlines()[-1])["score"]
        for run in lab.runs()[2::2]
    ]
    assert (finalist.label, baseline.label) == ("champion (4 seeds)", "baseline (4 seeds)")
    assert (finalist.low[-1], finalist.mean[-1], finalist.high[-1]) == pytest.approx(
        (min(ends), sum(ends) / 4, max(ends))
    )
    assert blocks(document, "Best so far", Trials)[0].best == [(75, 0.4), (150, 0.95)]
    assert blocks(document, "Time spent", Table)[0].rows[-1] == ["the test", "8", "10m", "80%"]
    assert "2m30s until the search's last run ended, and 10m for the test" in made.markdown


def test_the_policy_outlives_gc_and_rm_while_its_link_does(made, lab):
    made.confirmed().write()
    link = made.dir / "champion-policy.txt"
    run_id = link.resolve().parents[1].name

    def spared():
        catalog = Catalog(lab.workspace)
        return [run_id in plan.spared for plan in (plan_gc(catalog, None, True), plan_rm(catalog, [run_id]))]

    assert spared() == [True, True]
    link.unlink()
    assert spared() == [False, False]


def test_settings_are_exact_and_missing_scores_are_told(made):
    made.add(BASELINE, {}, 5.0)
    made.add(SEARCH, {LR: 0.9997}, 9.0)
    made.add(SEARCH, {LR: 0.4321}, error="NaN loss at step 5")
    made.ledger.confirm, made.campaign.accepted_changes = 2, [3]
    document = written(made.test({LR: 0.9997}, [1.0, 2.0], [6.0, None]))
    assert document.verdict.text.startswith(
        "The result is not confirmed: 1 of the baseline's 2 runs has no score"
    )
    assert "1.5 on 2 seeds against the baseline's 6 on 1 seed" in document.verdict.text
    assert document.lead[0].rows[1] == ["baseline", "6", "1 of 2 scored"]
    assert document.lead[1].rows == [["lr", "0.01", "0.9997"]] and rate_of(made) == 0.01
    for told in (
        "the champion is the baseline",
        "may flatter",
        "changed after run 3",
        "Trial 3 had lr 0.4321",
    ):
        assert told in made.markdown
    assert made.campaign.describe()[1] == "champion score 6 (1 more without a score): the baseline"


def test_an_untested_leader_is_no_result_and_lower_can_be_better(made):
    made.ledger.sign, made.ledger.confirm = -1, 0
    for role, changes, score in ((BASELINE, {}, 5.0), (SEARCH, {LR: 0.02}, 9.0), (SEARCH, {LR: 0.03}, 2.0)):
        made.add(role, changes, score)
    document = written(made)
    assert document.verdict.text.startswith("The result is unconfirmed: ") and not document.verdict.tone
    assert "leader's score (lower is better) is 2 against the baseline's 5" in document.verdict.text
    assert [score for _, score in blocks(document, "Best so far", Trials)[0].best] == [5, 2]
    assert "its lead may be luck" in made.markdown and "picked for that score" in made.markdown
    assert words(document, "What mattered").startswith("Too few to tell what matters: 3 runs")
    assert rate_of(made) == 0.03


@pytest.mark.parametrize("ended", [True, False])
def test_a_baseline_without_a_score_gives_no_result(made, ended):
    made.campaign.state, made.campaign.reason = (
        ("halted", "no score") if ended else ("stopped", "stopped on request")
    )
    if ended:
        made.add(BASELINE, error="ImportError: no module named gym")
    else:
        made.ledger.trials.append(Trial(BASELINE, {}, "The baseline."))
    document = written(made)
    assert document.verdict.text.startswith("There is no result: the baseline has no")
    assert ("ImportError: no module named gym" in words(document, "Failures")) == ended
    assert f"The campaign {made.campaign.state} after" in document.lead[-1].text
    assert f"lab autopilot --continue {made.dir.name}" in words(document, "What to try next")
    assert "lab run" not in made.markdown + made.write()


def test_a_test_that_was_cut_short_claims_nothing(made):
    made.confirmed().ledger.trials[3:] = [Trial(FINALIST, {LR: 0.05}, "Waiting.")]
    document = written(made)
    assert document.verdict.text.startswith("The result is unconfirmed: ") and rate_of(made) == 0.01
    assert "difference" not in document.verdict.text
    assert blocks(document, "Every trial", Table)[0].rows[-1][:3] == ["4", "finalist", "not run"]


def test_with_a_target_time_is_the_measure(made):
    made.confirmed().ledger.target = 0.3
    for trial, seconds in zip(made.ledger.trials, [60, 20, 10, 50, 12, None, 14, 70, 12, 60], strict=True):
        trial.reached = seconds
    document = written(made)
    assert "score 0.3 reached in 12s on 4 seeds against 1m on 3 of 4 seeds" in document.verdict.text
    assert "a difference of -70.5 [" in document.verdict.text and "for each miss" in document.verdict.text
    chart = blocks(document, "Best so far", Trials)[0]
    assert chart.best == [(75, 60), (150, 20)] and chart.asides == ["missed"]
    assert blocks(document, "Learning curves", Curves)[0].time
    assert "leaves out the seeds that did not reach the target" in made.markdown


def test_looks_are_ranked_apart_and_are_no_failures(made, lab):
    made.night(42)
    made.add(LOOK, {LR: 1e-5, STEPS: 99}, early_score=9.0, stop_at=0.4, levels=[9.0])
    document = written(made)
    whole, looks = blocks(document, "What mattered", Table)
    assert [(row[0], row[2]) for row in looks.rows] == [("lr", "clear"), ("pause", "unclear")]
    failed = sum(trial.state == "failed" for trial in made.ledger.trials)
    assert failed > 1 and f"From 42 runs ({failed} failed, ranked last)" in words(document, "What mattered")
    rows = Rows(Catalog(lab.workspace))
    cockpits = Impact([rows[trial.run_id] for trial in made.ledger.searched if trial.state != "stopped"])
    assert whole.bars == [effect.share for effect in cockpits.effects[:2]]
    assert words(document, "Failures").startswith(f"{failed} of {len(made.ledger.trials)} runs failed")
    assert len([code for code in blocks(document, "Failures", Code) if "NaN loss" in code.text]) == 1
    assert max(score for _, score in blocks(document, "Best so far", Trials)[0].best) < 2


def test_removed_runs_keep_their_numbers(made, lab):
    before = written(made.confirmed())
    shutil.rmtree((made.dir / "champion-policy.txt").resolve().parents[1])
    assert "number 4 of its 4 scored runs" in words(written(made), "To use the champion")
    assert "champion (3 of 4 seeds)" in made.markdown
    shutil.rmtree(lab.workspace.runs)
    after = written(made)
    assert (after.verdict, after.lead) == (before.verdict, before.lead)
    assert "There is none" in words(after, "To use the champion") and "(removed)" in made.markdown
    assert not list(made.dir.glob("champion-policy*"))


def test_only_a_champions_patch_is_handed_over(made):
    made.lab.write(patch_file(made.campaign, "abc"), PATCH)
    document = written(made.confirmed(patch="abc"))
    assert (made.dir / "champion.patch").read_text() == PATCH
    assert Code(PATCH.rstrip(), "diff") in blocks(document, "To use the champion")
    assert "only the final scores compare" in words(document, "Learning curves")
    for trial in made.ledger.trials[2::2]:
        trial.score -= 0.5
    assert "The finalist's patch, unconfirmed" in words(written(made), "To use the champion")
    assert not (made.dir / "champion.patch").exists()


def test_users_text_stays_text_and_both_formats_say_the_same(made):
    made.campaign.baseline = made.campaign.metric = HOSTILE
    made.lab.write(patch_file(made.campaign, "abc"), f"{PATCH}+```\n+</pre>{HOSTILE}\n")
    made.confirmed(patch="abc", reason=f"# {HOSTILE}\n\n- second line")
    made.add(SEARCH, {"train.name": HOSTILE}, error=f"```\n{HOSTILE}")
    made.lab.write(made.dir / "refused/001.txt", HOSTILE)
    made.lab.write(made.dir / "refused/001.json", json.dumps({HOSTILE: 1}))
    document = written(made)
    page = BeautifulSoup((made.dir / "report.html").read_text(encoding="utf-8"), "html.parser")
    rendered = BeautifulSoup(
        MarkdownIt().enable(["table", "strikethrough"]).render(made.markdown), "html.parser"
    )
    assert not page.select("script, img, link, iframe, [src], a:not([href^='#'])")
    assert not rendered.select("script, img, a, em, strong, ul, ol, blockquote")
    said = [document.title, document.verdict.text]
    for block in (*document.lead, *(block for section in document.sections for block in section.blocks)):
        said += [cell for row in block.rows for cell in row] if isinstance(block, Table) else []
        said += [block.text] if isinstance(block, Paragraph | Code) else []
    assert sum(HOSTILE.replace("\x1b[2J", "") in text for text in said) > 6
    for soup in (page, rendered):
        shown = "".join(soup.get_text().split())
        assert [text for text in said if "".join(text.split()) not in shown] == []
    assert [len(row.select("td")) for row in rendered.select("table")[-2].select("tbody tr")] == [7] * 11


def test_secrets_are_hidden_wherever_they_turn_up(made, monkeypatch):
    ours, theirs, variable = "a1b2c3d4e5f6a7b8c9", "hunter2", "environment-0123456789"
    monkeypatch.setenv("SOME_TOKEN", variable)
    made.sets = {"train.api_key": ours, "train.password": "x"}
    made.add(BASELINE, {}, 0.1, reason=f"{'word ' * 118}{ours}")
    made.add(SEARCH, {"train.password": theirs}, 0.9, reason=f"Uses {variable}.")
    made.add(SEARCH, {LR: 0.5}, error=f"401 for {ours}")
    made.lab.write(made.dir / "refused/001.txt", "no such key")
    made.lab.write(made.dir / "refused/001.json", json.dumps({"env": {"password": theirs}}))
    texts = [
        made.write(),
        *((made.dir / name).read_text() for name in ("report.md", "report.html", ".report.json")),
    ]
    assert not re.search(f"{ours[:6]}|{theirs}|{variable}", "".join(texts))
    assert "401 for ****" in texts[1] and "env.password ***" in texts[2]


@pytest.mark.parametrize(
    "broken",
    [
        "learning.Band",
        "effects.Impact",
        "svg.trials_figure",
        "text_charts.draw_curves",
        "champion.choose_policy",
    ],
)
def test_a_fault_costs_only_its_own_part(made, monkeypatch, broken):
    monkeypatch.setattr(f"autopilot.report.{broken}", lambda *_, **__: 1 / 0)
    assert "report.html" in made.confirmed().write()
    texts = [(made.dir / name).read_text() for name in ("report.md", "report.html")]
    assert "ZeroDivisionError" in "".join(texts)
    assert all("is confirmed" in text and "Why not." in text for text in texts)


def test_only_a_full_disk_reaches_the_driver(made, monkeypatch):
    (made.dir / "report.md").mkdir()
    assert "is confirmed" in (told := made.confirmed().write()) and "Its report failed" in told

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("autopilot.report.champion.write_json", full)
    with pytest.raises(OSError, match="No space"):
        made.write()


def test_one_diverged_run_does_not_flatten_the_chart(made):
    for number, score in enumerate([-0.5, *(0.1 * n for n in range(11)), -1e9]):
        made.add(SEARCH if number else BASELINE, {LR: 0.02 + number / 100} if number else {}, score)
    chart = blocks(written(made), "Best so far", Trials)[0]
    assert min(chart.heights) == -0.5 and [mark.aside for mark in chart.marks if mark.y is None] == ["worse"]


@pytest.mark.slow
@pytest.mark.needs("pufferlib")
def test_a_campaign_of_an_earlier_release_gets_a_report(lab):
    shutil.copytree(Path(__file__).with_name("stopped_v1"), lab.workspace.root, symlinks=True)
    (folder,) = (lab.workspace.root / "campaigns").iterdir()
    assert "lab run /home/user" in read_document(folder).lead[0].text
    baseline = resolve(lab.workspace, Recipe.saved_in(folder))
    write_report(ProposalValidator(lab.workspace, Campaign.read(folder), baseline))
    document = read_document(folder)
    assert "the baseline's mean_reward is 33.9 on 1 seed" in document.verdict.text
    assert blocks(document, "Best so far", Trials)[0].title == "mean_reward by run"
    assert "could not be" not in (folder / "report.md").read_text()
