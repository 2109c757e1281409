"""libbpf's loader, simulated: from an object and a kernel's files to a `LoadPlan`.

`blueprint` is libbpf's open step, which needs no kernel. `plan` is its load step, in its order:
extern values, struct_ops, CO-RE, linking and attach targets. What would make libbpf give up
is kept in the plan as a finding.
"""
