"""`corereloc explain`."""

import argparse
from itertools import groupby

from corereloc.cli import common
from corereloc.model.codes import CODES, require_code


def run(options: argparse.Namespace) -> int:
    with common.terminal_page() as page:
        if options.code:
            code = CODES[require_code(options.code)]
            page.prose(code.title, lead=(f"{options.code}: ", "note"), style="bold", hang=2)
            page.line()
            page.prose(code.meaning)
            page.line()
            page.prose(code.fix, lead=("help: ", "green"))
            return 0
        for topic, codes in groupby(CODES.items(), key=lambda item: item[1].topic):
            page.line((f"About {topic}", "bold"))
            for name, code in codes:
                page.prose(code.title, lead=(f"{name:25}", "note"), indent=2)
    return 0
