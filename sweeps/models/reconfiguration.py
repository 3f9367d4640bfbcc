"""Continues a trained forecaster under the parameters of another config."""

import copy
from typing import Any

import cla
from cla.reconfiguration import check_changes, reconfigure_predictor
from sweeps.models.linear.forecaster import Linear
from sweeps.models.lstm.params import LSTMParams
from sweeps.models.multi_horizon import MultiHorizonForecaster

# The LSTM reads these from its `params` at every block of rows.
_ADJUSTABLE_LSTM_PARAMS = ("learning_rate", "learning_rate_half_life", "replay_budget")


def reconfigure_forecaster(trained: Any, untrained: Any) -> Any:
    """Returns a forecaster with the learned state of `trained` and the parameters of `untrained`.

    Both must be built-in forecasters of the same model.

    Raises:
        ValueError: The change is structural: the learned state does not fit the new parameters.
    """
    match trained:
        case cla.Predictor():
            return reconfigure_predictor(trained, untrained.params)
        case MultiHorizonForecaster():
            pairs = zip(trained._forecasters, untrained._forecasters, strict=True)
            return MultiHorizonForecaster([reconfigure_forecaster(*pair) for pair in pairs])
        case Linear():
            reconfigured = copy.copy(trained)
            reconfigured._predictor = reconfigure_forecaster(
                trained._predictor, untrained._predictor
            )
            return reconfigured
    adjustable = _ADJUSTABLE_LSTM_PARAMS if isinstance(trained.params, LSTMParams) else ()
    check_changes(trained.params.to_flat_dict(), untrained.params.to_flat_dict(), adjustable)
    reconfigured = copy.copy(trained)
    reconfigured.params = untrained.params
    return reconfigured
