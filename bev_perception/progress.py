"""The progress bar that every command uses."""

from functools import partial

from tqdm import tqdm

progress_bar = partial(tqdm, disable=None)
"""A tqdm bar that shows only on a terminal, so that it stays out of logs and pipes."""
