from tests.support.predictions import _in_a_scratch_folder, command, export, frame, predict  # noqa: F401
