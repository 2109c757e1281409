"""Prints how often `check` agrees with real libbpf in guests, as Markdown tables.

python -m scripts.accuracy [tools] [selftests] [--list]
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import corereloc
from tests.support import accuracy, corpus, selftests


def table(title, runs):
    with ThreadPoolExecutor(2) as pool:
        results = dict(zip(runs, pool.map(lambda run: run(), runs.values()), strict=True))
    columns = list(accuracy.tally({}))
    print(f"\n{title}\n\n| kernel | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for name, rows in results.items():
        print(f"| {name} | {' | '.join(f'{n:,}' for n in accuracy.tally(rows).values())} |")
    for name, rows in results.items() if "--list" in sys.argv else ():
        for key, row in accuracy.disagreements(rows).items():
            print(name, *key, *row, sep="\t")


def run_for(paths, name, seeds=()):
    return lambda: accuracy.compare(corereloc.open_objects(paths), corpus.kernel(name), seeds)


def tools():
    paths, runs = corpus.tool_objects(), {}
    for seed, name in enumerate(corpus.X86_KERNELS):
        runs[name] = run_for(paths, name)
        runs[f"{name}, renamed"] = run_for(paths, name, [seed, seed + 10])
    table("libbpf-tools", runs)


def wider():
    paths = selftests.objects()
    table("Selftests and sched_ext", {name: run_for(paths, name) for name in corpus.CLOUD_KERNELS})


if __name__ == "__main__":
    corpus.use_store()
    for word, section in (("tools", tools), ("selftests", wider)):
        if word in sys.argv or not {"tools", "selftests"} & set(sys.argv):
            section()
