"""Lets the site's config live among its pages."""

from pathlib import Path


def on_config(config):
    config.docs_dir = str(Path(__file__).parent)
