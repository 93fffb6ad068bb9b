"""Work for the tests' worker processes, which must be able to import it."""

import os

from vcpolicy.offline.report.running import report_progress


def halve(number):
    report_progress(0.5)
    if number == "die":
        os._exit(1)
    return 1 / number / 2
