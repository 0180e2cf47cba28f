"""Hockey as every engine meets it: players, opponents, shaping, evaluation, the league and the tournament."""
