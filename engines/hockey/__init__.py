"""Hockey code that all engines share: players, opponents, shaping, evaluation and the league."""
