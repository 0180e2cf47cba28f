"""Reading results: comparisons, charts, exports, evaluation and playback."""
