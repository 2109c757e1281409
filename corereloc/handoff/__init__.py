"""Hands a `LoadPlan` to a real kernel, on this machine or in a guest, and reads its answer.

`request` turns a plan into plain data. `executor` carries that out through `bcc`; the two run
unchanged inside a guest, so they import almost nothing. `verdicts` reads what came back.
"""
