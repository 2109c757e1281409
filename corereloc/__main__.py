from corereloc.cli import run

run()
