"""Tells Onward where the provider's library is."""

from pathlib import Path

LIBRARY = Path(__file__).with_name("provider.plugin")
