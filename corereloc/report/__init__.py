"""Rendering only. A report imports the model and decides nothing."""
