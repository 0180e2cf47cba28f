"""What a campaign tells of made-up scores."""

import json

from autopilot.campaign import FINISHED, Campaign, Plan
from autopilot.ledger import BASELINE, CONTROL, FINALIST, SEARCH, SEED, Ledger, Trial
from autopilot.proposals import ProposalValidator
from autopilot.report import write_report


def test_settings_are_exact_and_missing_scores_are_told(lab):
    results = [
        (BASELINE, {}, 5.0),
        (SEARCH, {"train.lr": 0.9997}, 9.0),
        (SEARCH, {"train.lr": 0.9998}, 7.0),
        (SEARCH, {"train.lr": 0.4321}, None),
        (FINALIST, {"train.lr": 0.9997, SEED: 1}, 1.0),
        (CONTROL, {SEED: 2}, 6.0),
        (FINALIST, {"train.lr": 0.9997, SEED: 3}, 2.0),
        (CONTROL, {SEED: 4}, None),
    ]
    ledger = Ledger(8, 2, 0, search_closed=True)
    for number, (role, changes, score) in enumerate(results):
        state, rank = ("failed", None) if score is None else ("finished", [score])
        ledger.trials.append(
            Trial(role, changes, "", run_id=f"r{number}", state=state, score=score, rank=rank)
        )
    campaign = Campaign(lab.folder, ledger, Plan(), "toy", metric="score", state=FINISHED)
    report = write_report(ProposalValidator(lab.workspace, campaign, lab.resolve(lab.script())))
    for told in (
        "not confirmed: 1 of the baseline's 2 runs has no score.",
        "lr 0.01 → 0.9997",
        "6 (1 of 2 seeds scored)",
        "the champion is the baseline",
        "0.01 scored 5, 0.9997 scored 9, 0.9998 scored 7",
        "- r3 failed: lr 0.4321",
    ):
        assert told in report
    assert json.loads((lab.folder / "champion.json").read_text())["train"]["lr"] == 0.01
    assert campaign.describe()[1] == "champion score 6 (1 more without a score): the baseline"
