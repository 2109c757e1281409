"""`corereloc check`."""

import argparse

from corereloc.api.check import check
from corereloc.api.objects import Gathered
from corereloc.cli import common, outputs


def run(options: argparse.Namespace) -> int:
    project = common.project_settings(options)
    publisher = outputs.Publisher(options)
    objects = Gathered(options.objects)
    kernel = common.kernel_from(options, options.btf, project)
    return publisher.publish(check(objects, kernel, setup=project.setup, jobs=options.jobs))
