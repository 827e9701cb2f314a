"""Opens any file that pynn saved."""

from typing import TYPE_CHECKING

from pynn._util.files import PathLike
from pynn.nn import storage
from pynn.nn.model import Model

if TYPE_CHECKING:
    from pynn.forecasting import Forecaster

type Saved = Model | Forecaster  # lazy, so that `inspect.signature` needs no pandas


def load(path: PathLike, device: str = "cpu") -> Saved:
    """Opens a saved model on `device`, wherever it was trained. No code in the file is run.

    A file that holds a data recipe gives a Forecaster.
    """
    members, extras = storage.load(path, device)
    if "forecaster" not in extras:
        return members[0]
    from pynn.forecasting import Forecaster  # a bare network needs no pandas

    return Forecaster.restore(members, extras["forecaster"])
