from tests.support.predictions import _change_directory, export, frame, invoke_predict, predict  # noqa: F401
