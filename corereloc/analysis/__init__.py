"""Predicts, from a `LoadPlan` alone, what a kernel will say and what the programs will read.

`walk` follows a program's instructions and gathers facts that hold for many kernels. `rules`
judges those facts against one kernel. `checker` joins the two, and shares walks among kernels.
"""
