"""`corereloc check`."""

import argparse

from corereloc.api.check import check
from corereloc.api.inputs import open_objects
from corereloc.cli import common, outputs


def run(options: argparse.Namespace) -> int:
    project = common.project_settings(options)
    publisher = outputs.Publisher(options, [*options.objects, options.btf or ""])
    objects = open_objects(options.objects)
    kernel = common.kernel_from(options, options.btf, project)
    return publisher.publish(check(objects, kernel, setup=project.setup))
