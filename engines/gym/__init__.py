"""Any Gymnasium environment, for every engine: making it, stepping it, normalising it and scoring on it."""
