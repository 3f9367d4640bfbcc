"""`cla-sweep export` and `cla-sweep verify`."""

import json
import math
import sys
from typing import Annotated

import typer

from sweeps.cli.options import DEFAULT_DIR, Config, Directory, Name, Output
from sweeps.cli.outputs import EXPORT, check_output, open_output
from sweeps.errors import SweepError, UserError

_AllowedCode = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="FILE:NAME", help="Lets it run your model, function or loss."),
]


def export(
    name: Name,
    dataset: Annotated[
        str | None, typer.Option(help="Export the best config for this dataset or case alone.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="K", help="Write a list of the best K.")] = 1,
    allowed: _AllowedCode = None,
    output: Output = None,
    directory: Directory = DEFAULT_DIR,
) -> None:
    """Write the best config as JSON."""
    from sweeps.exports.building import export_checked_configs
    from sweeps.record import Record

    check_output(output, EXPORT, {})
    record = Record.from_name(name, directory)
    configs = export_checked_configs(record, dataset=dataset, top=top, allowed=allowed or [])
    if record.state != "finished":
        print(f"{name!r} has not finished: this is the best so far, unconfirmed.", file=sys.stderr)
    text = json.dumps(configs if top > 1 else configs[0], indent=2)
    with open_output(output, sources=record.source_paths) as file:
        file.write(f"{text}\n".encode())


def verify(
    path: Config,
    confirmed: Annotated[
        bool, typer.Option("--confirmed", help="Replay the figure on fresh seeds too.")
    ] = False,
    allowed: _AllowedCode = None,
    directory: Directory = DEFAULT_DIR,
) -> None:
    """Replay an export without Ray. Exits 0 only if it gets the recorded score."""
    from sweeps.evaluation.export_files import read_export
    from sweeps.exports.replay import replay_export
    from sweeps.exports.trusted_code import resolve_trusted_code
    from sweeps.tasks import infer_task

    try:
        for config in read_export(path):
            code = resolve_trusted_code(config, ["model", "objective"], allowed or [])
            for name, allowed_code in code.items():
                if allowed_code.digest != config["code"][name]:
                    print(f"The code of {name} differs from the sweep's.", file=sys.stderr)
            label = f"trial {config['trial']}"
            tolerance = infer_task(config).get_model(config["model"], code).tolerance
            recorded = {"search": config["score"]}
            if confirmed and config["confirmed"]:
                recorded["confirmed"] = config["confirmed"]["estimate"]
            for stage, score in recorded.items():
                replayed = replay_export(
                    config, directory, is_final=stage == "confirmed", code=code
                )
                _compare_scores(f"{label}, {stage} score", replayed, score, tolerance)
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} is not a whole export: {error!r}") from None
    except ValueError as error:
        raise UserError(str(error)) from None


def _compare_scores(label: str, replayed: float, recorded: float, tolerance: float) -> None:
    if not math.isclose(replayed, recorded, rel_tol=tolerance):
        raise SweepError(f"{label}: the replay gives {replayed}, but {recorded} is recorded")
    is_exact = math.isclose(replayed, recorded, rel_tol=1e-11)
    margin = "" if is_exact else f" to within {tolerance:.1%}"
    print(f"{label}: {replayed}, as recorded{margin}")
