"""`corereloc completion`."""

import argparse

import shtab

from corereloc.cli import common
from corereloc.cli.parser import build_parser


def run(options: argparse.Namespace) -> int:
    common.emit(shtab.complete(build_parser(), options.shell) + "\n")
    return 0
