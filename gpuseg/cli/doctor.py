"""`gpuseg doctor`."""

import sys

import click

from gpuseg.cli.common import SectionedCommand, device_option, section
from gpuseg.errors import DeviceError


@click.command(cls=SectionedCommand)
@device_option(section("Options"), "With cuda or cuda:N, exit with 3 unless that GPU works.")
def doctor(device: str) -> None:
    """Say what was found, test it, and name what would mend the rest."""
    from gpuseg.diagnosis import examine
    from gpuseg.method.checks import parse_device

    kind, card = parse_device(device)
    findings = []
    for finding in examine(card, with_gpu=kind != "cpu"):
        findings.append(finding)
        click.echo(f"{finding.subject:<14}{finding.state:<9}{finding.detail}")
        if finding.remedy:
            click.echo(f"{'':<23}to mend: {finding.remedy}")
    if any(finding.state == "FAILED" for finding in findings):
        sys.exit(1)
    if kind == "cuda" and findings[-1].state != "ok":
        sys.exit(DeviceError.exit_code)
