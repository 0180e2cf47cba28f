"""Rewrites the idioms of well-known loggers as plain `name: value` pairs. Each number keeps its place."""

from __future__ import annotations

import re

from engines.command import names

PHASE = "|".join(names.PHASES)
# A number that nothing names.
UNNAMED = "; \0 ;"
REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        # avg return (last 10): 82 and return(10) 82. It is a mean, and a plain return may stand beside it.
        (
            r"(?:^|(?<=[|,;\0]) ++)(?:(?:mean|avg|average) )?(?:episode )?(rewards?|returns?|score) ?"
            r"\((?:(?:mean|avg|average|of|over|the|last|past) )*+\0(?: ep[a-z]*+)?\) ?[:=]? ?(?=\0)",
            UNNAMED + r" avg_\1: ",
        ),
        # Final evaluation: 167 +/- 32 over 10 episodes, and mean return 167 +/- 32
        (r"\b(eval(?:uation)?): (?=\0 ?(?:\+/?-|\u00b1) ?\0 over \0 episodes)", r"\1 return: "),
        (r"\b((?:mean|avg|average) (?:reward|return)) (?=\0 ?(?:\+/?-|\u00b1))", r"\1: "),
        # loss (batch)=1
        (r"(?<=\w) \((\w{1,20})\) ?(?=[:=])", r"_\1"),
        # LightGBM: valid_1's auc: 0.8
        (r"(?<=\w)'s (?=\w++:)", "_"),
        # XGBoost and LightGBM: [30], and a tab
        (r"^\[\0\]\t", "iteration=\0 "),
        (r"<tf\.Tensor: shape=\(\), dtype=\w++, numpy=\0>", "\0"),
        # OrderedDict([('loss', 0.4)])
        (r"\(('\w[\w/.]*+'), (?=\S)", r"\1: "),
        # PyTorch's examples: [3/5][50/1583], Epoch: [3][50/1583] and Epoch: 1 [640/3200 (20%)]
        (r"^\[\0/\0\](?=\[)", "epoch \0/\0 "),
        (r"^train: (?=\0 \[)", "epoch "),
        (r"(epoch:? ?\[?\0(?:/\0)?\]? ?)\[ *+\0/ *+\0", "\\1 batch \0/\0"),
        (rf"\b({PHASE}): ?\[ *+\0/ *+\0\]", "[\\1] batch \0/\0 "),
        # train/val loss: 0.2/0.4
        (r"(?<![\w/])([a-z]{3,10})/([a-z]{3,10}) (\w++):? \0/\0(?!/)", "| \\1_\\3: \0 | \\2_\\3: \0"),
        # Mean reward over 10 episodes: 9, and Accuracy of the network on the 10000 test images: 54 %
        (
            r"(?<!\w)([a-z]\w*+(?: [a-z]++)??)(?: of the \w++)? \(?(?:over|on|across) (?:the )?(?:last )?\0 "
            rf"((?:{PHASE}) )?\w++\)? ?(?::|=|is|was) ?(?=\0)",
            UNNAMED + r" \2\1: ",
        ),
        # These name a step or a metric, and report neither.
        (r"\b(?:best|(?<=\0 )(?:at|in|from))( epoch:? )(?=\0\W*+$)", " | id "),
        (r"\w++ did not improve from", "from"),
        (r"\w++ (?:over|for) (?:the )?(?:last )?\0 (?:episodes|steps|epochs)\W*+$", UNNAMED),
        # One class's accuracy is not the accuracy.
        (r"\b(class|label|category) \0[:,]? (?=[a-z]++[:=])", UNNAMED + r" \1_"),
    )
]
# A meter beside a count of batches prints the last batch's value, and then the average: 2.3 ( 1.35).
METER = re.compile(r"(?<![\w@./])([A-Za-z][\w@/]*+):? ++\0 \( *+\0\)")


def plain(template: str) -> str:
    for pattern, replacement in REWRITES:
        template = pattern.sub(replacement, template)
    return METER.sub(UNNAMED + " \\1: \0", template) if "batch \0/\0" in template else template
