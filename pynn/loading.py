"""Opens any file that pynn saved."""

from pynn import storage
from pynn.files import PathLike
from pynn.model import Sequential


def load(path: PathLike, device: str = "cpu") -> Sequential:
    """Opens a saved model on `device`, wherever it was trained. No code in the file is run."""
    network, _ = storage.read(path, device)
    return Sequential.around(network)
