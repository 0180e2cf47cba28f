"""Campaigns of made-up results over run folders, without the wait for any training."""

import math
import random

from many_runs import learning_curve

from autopilot.campaign import FINISHED, Campaign, Plan
from autopilot.ledger import BASELINE, CONTROL, FINALIST, LOOK, REPEAT, SEARCH, SEED, Ledger, Trial
from autopilot.proposals import ProposalValidator
from autopilot.report import write_report
from lab.config.recipes import load_recipe

ID, LR = "2026-03-14T085900Z", "train.lr"


class MadeUp:
    def __init__(self, lab, copier, confirm=4, sign=1, target=None, sets=()):
        self.lab, self.copier, self.sets = lab, copier, dict(sets)
        self.ledger = Ledger(2000, confirm, 1, sign, target=target)
        self.dir = lab.workspace.root / "campaigns" / ID
        self.dir.mkdir(parents=True)
        load_recipe(lab.workspace, "toy").setting(self.sets).save(self.dir)
        self.campaign = Campaign(
            self.dir, self.ledger, Plan(), "toy", copier.run.task, "score", str(lab.folder), state=FINISHED
        )

    def add(self, role, changes=(), score=None, reason="Why not.", error=None, rows=None, **fields):
        """Without a score it failed, unless it has an early one."""
        changes, early, number = dict(changes), fields.get("early_score"), len(self.ledger.trials)
        state = "finished" if score is not None else "failed" if early is None else "stopped"
        if rows is None:
            rows = learning_curve(score, number) if score is not None else ()
        seconds = 75 if score is not None else 15
        run = self.copier.add(
            changes, score, rows, seconds=seconds, state=state, reason=error, campaign=ID, checkpoint=None
        )
        if score is not None:
            run.checkpoint = run.last_checkpoint = "checkpoints/count.txt"
            self.lab.write(run.dir / run.checkpoint, str(number))
            run.save()
        self.campaign.seconds += seconds
        rank = None if score is None else [self.ledger.sign * score, 0]
        fields = {"seconds": seconds, "ended_at": self.campaign.seconds, "rank": rank} | fields
        self.ledger.trials.append(
            Trial(role, changes, reason, run_id=run.id, state=state, score=score, **fields)
        )
        return self.ledger.trials[-1]

    def test(self, changes, finalist, control, patch=None):
        self.ledger.search_closed = True
        for number, (first, second) in enumerate(zip(finalist, control, strict=True)):
            self.add(FINALIST, {**changes, SEED: 100 + number}, first, patch=patch)
            self.add(CONTROL, {SEED: 200 + number}, second)
        return self

    def confirmed(self, **fields):
        self.add(BASELINE, {}, 0.4)
        self.add(SEARCH, {LR: 0.05}, 0.95, **fields)
        return self.test({LR: 0.05}, [0.93, 0.87, 0.91, 0.89], [0.42, 0.38, 0.41, 0.39], fields.get("patch"))

    def night(self, looks):
        """The rate has a peak at 0.003, and the pause does nothing."""
        chance = random.Random(0)

        def merit(changes):
            return math.exp(-((math.log10(changes[LR]) + 2.5) ** 2) / 0.6) + chance.gauss(0, 0.03)

        self.add(BASELINE, {}, merit({LR: 0.01}))
        for number in range(looks):
            changes = {
                LR: float(f"{10 ** chance.uniform(-5, 0):.3g}"),
                "train.pause": round(chance.random(), 3),
            }
            levels = [0.6 * merit(changes)]
            if changes[LR] > 0.5:
                self.add(LOOK, changes, error=f"NaN loss at step {number},000")
            elif number % 3:
                self.add(LOOK, changes, early_score=levels[0], stop_at=0.4, levels=levels)
            else:
                self.add(LOOK, changes, merit(changes), levels=levels)
        best = self.ledger.leader().changes
        self.add(REPEAT, best | {SEED: 7}, merit(best))
        return self.test(best, [merit(best) for _ in range(4)], [merit({LR: 0.01}) for _ in range(4)])

    def write(self):
        """Returns the text for the terminal."""
        self.campaign.save()
        baseline = self.lab.resolve("toy", self.sets)
        return write_report(ProposalValidator(self.lab.workspace, self.campaign, baseline))

    @property
    def markdown(self):
        return (self.dir / "report.md").read_text(encoding="utf-8")
