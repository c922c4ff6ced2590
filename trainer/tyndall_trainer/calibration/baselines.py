"""The paper's networks, as a calibration is compared with them in its report."""

from concurrent.futures import ThreadPoolExecutor

from tyndall_trainer.calibration.colocation import Colocation
from tyndall_trainer.calibration.models import PAPER_NETWORKS, Models
from tyndall_trainer.calibration.results import PaperNetworks
from tyndall_trainer.calibration.settings import Settings
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.export import export
from tyndall_trainer.learning.graph import run_graph

# The networks take time in proportion to the record, so for a comparison they see at most this
# many hours, spread evenly over it. The paper trained on 1,848.
MAX_NETWORK_WINDOWS = 2000


def paper_networks(
    colocation: Colocation, shipped: str, settings: Settings, seed: int, repeats: int
) -> PaperNetworks:
    """Train and test those of the paper's networks that are not the model `shipped`."""
    models = Models(colocation, settings, seed)
    earlier = colocation.paired.before(colocation.test_from_s).thinned(MAX_NETWORK_WINDOWS)
    names = [name for name in PAPER_NETWORKS if name != shipped]
    trainers = [models.trainer(name) for name in names]
    with ThreadPoolExecutor() as threads:  # Compiling and training release the interpreter's lock.
        networks = threads.map(lambda trainer: trainer.fit(earlier, seed), trainers)
    fitted = dict(zip(names, networks, strict=True))
    runs = [models.trainer("hybridlstm").validate(earlier, seed + n).curve for n in range(repeats)]

    def side_by_side(window: Tensor, time: Tensor) -> Tensor:
        return tf.stack([network(window, time) for network in fitted.values()], axis=1)

    graph = export(side_by_side, earlier.inputs)
    predictions = colocation.tested(lambda windows: run_graph(graph, windows.inputs), names)
    return PaperNetworks(predictions, {name: each.curve for name, each in fitted.items()}, runs)
