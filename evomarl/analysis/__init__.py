"""From runs to results: reports, replays, evaluation and export."""
