"""Garment sizes. `chart`, `ease`, `fit_report` and `recommendation` give advice without torch; `size_predictor` and the
modules that it imports render a size on a person."""
