"""`lab completion`. The scripts only hand the typed line to `lab __complete`, so they never go stale.

Those that cyclopts generates do not know `-w`, and put a space after a folder or a key's `=`.
"""

from __future__ import annotations

import io
import os
import shlex
from contextlib import redirect_stdout, suppress
from typing import Literal

from lab.cli import all_commands, build_app, completers
from lab.cli.workspace_flag import take_workspace

SCRIPTS = {
    "bash": r"""
_lab() {
    local line=${COMP_LINE:0:COMP_POINT} word
    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        # Bash replaces only what follows an equals sign.
        [[ ${line##* } == --*=* ]] && word=${word#*=}
        [[ -z $word || ${line##* } == [!-]*=* ]] && continue
        [[ $word == "~/"* ]] && word="~/$(printf %q "${word:2}")" || printf -v word %q "$word"
        [[ $word == *[/=] ]] || word+=" "
        COMPREPLY+=("$word")
    done <<< "$(lab __complete "$line" 2>/dev/null)"
}
complete -o nospace -F _lab lab
""",
    "zsh": r"""
_lab() {
    local -a lines closed open
    lines=(${(f)"$(lab __complete "${words[1,CURRENT]}" 2>/dev/null)"})
    lines=("${(@)${(@)lines//:/\\:}/$'\t'/:}")
    open=(${(M)lines:#[^:]#[/=](|:*)})
    closed=(${lines:|open})
    _describe lab closed -- open -S ''
}
(( $+functions[compdef] )) || { autoload -U compinit && compinit }
compdef _lab lab
""",
    "fish": r"""
complete -c lab -f -k -a '(lab __complete (commandline -cp) 2>/dev/null)'
""",
}
DIRECTIVE = "\x1f"


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script for your shell's tab completion.

    It completes commands, flags, runs, baselines and keys.

    For example:

        lab completion bash

    Parameters
    ----------
    shell
        Add `eval "$(lab completion bash)"` to your .bashrc, the same with zsh to .zshrc, or
        `lab completion fish | source` to config.fish.
    """
    print(SCRIPTS[shell].strip())


def complete(line: str) -> int:
    """Prints the completions of a partial command line, one `word<TAB>description` per line."""
    *before, typed = _words(line)[1:] or [""]
    if before[-1:] in (["-w"], ["--workspace"]):
        candidates = completers.paths(typed, suffixes=())
    else:
        candidates = _candidates(take_workspace(before), typed)
    for word, description in candidates.items():
        if word.startswith(typed):
            print(f"{word}\t{description}".rstrip())
    return 0


def _words(line: str) -> list[str]:
    """The last word is the one under the cursor, which may be empty or inside open quotes."""
    for quote in ("", '"', "'"):
        with suppress(ValueError):
            return [word.removesuffix("\0") for word in shlex.split(f"{line}\0{quote}")]
    return []


def _candidates(before: list[str], typed: str) -> dict[str, str]:
    if not before:
        return dict.fromkeys(
            all_commands() if typed[:1] != "-" else ("--help", "--version", "--workspace"), ""
        )
    # With the words in this variable, cyclopts offers flags and choices as well as what the completers give.
    os.environ["CYCLOPTS_COMPLETION_WORDS"] = "".join(word + DIRECTIVE for word in (*before, typed))
    with redirect_stdout(io.StringIO()) as output:
        build_app(before)(["__complete"])
    records = dict(line.partition("\t")[::2] for line in output.getvalue().split("\n") if line)
    prefix = records.get(f"{DIRECTIVE}prefix", "")
    offers_nothing = all(word[0] == DIRECTIVE for word in records)
    if f"{DIRECTIVE}files" in records or (offers_nothing and typed):
        records |= completers.paths(typed.removeprefix(prefix))
    return {prefix + word: description for word, description in records.items() if word[0] != DIRECTIVE}
