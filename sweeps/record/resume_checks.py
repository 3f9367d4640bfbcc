"""Whether a command may start or go on with a sweep. It is settled before anything is written."""

from pathlib import Path

from cla.io.files import is_regular_file, list_directory, path_exists
from sweeps.errors import UserError
from sweeps.record import contents
from sweeps.record.changes import changes_verdict, validate_unchanged
from sweeps.record.contents import Manifest
from sweeps.record.lock import LOCK_FILE, validate_no_driver
from sweeps.record.reader import Record


def validate_resume(
    sweep_directory: Path, requested: Manifest, *, is_dry_run: bool = False
) -> bool:
    """Returns whether there is anything to compute. A dry run is admitted beside a driver.

    Raises:
        UserError: The directory holds something else or is damaged, or another driver has it.
    """
    validate_sweep_directory(sweep_directory)
    record = Record(sweep_directory)
    if not record.exists:
        return True
    validate_unchanged(record, requested)
    if record.state == "running" and not is_dry_run:
        validate_no_driver(sweep_directory)
    record.check_integrity()
    spec = requested.spec
    has_work = not record.has_all_trials(spec) or record.state != "finished"
    has_work |= changes_verdict(record.manifest.spec, spec)
    has_work |= bool(record.find_faults(retried_under=spec.timeout))
    if (outcome := record.outcome) and outcome.check_failure:
        if not (record.has_all_trials(spec) or changes_verdict(record.manifest.spec, spec)):
            raise UserError(
                f"sweep {sweep_directory.name!r} cannot be extended: {outcome.check_failure}"
            )
        return True  # The checks run again, since a timeout or a crash may have failed them.
    return has_work


def validate_sweep_directory(sweep_directory: Path) -> None:
    """Refuses a directory that holds a user's own files."""
    ours = (contents.MANIFEST, contents.DATABASE, LOCK_FILE)
    is_taken = is_regular_file(sweep_directory) or bool(list_directory(sweep_directory))
    if is_taken and not any(path_exists(sweep_directory / name) for name in ours):
        raise UserError(f"{sweep_directory} exists and is not a sweep; choose another --name")
