"""A session alone, or among workers that average through TensorFlow's collective operations."""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

import tensorflow.compat.v1 as tf

from ..graph.devices import session_config
from ..support.errors import InputError
from ..support.parallel import usable_cores
from .cluster import Cluster

Result = TypeVar("Result")
# Long enough for the chief to validate and save while the others wait.
PATIENCE_SECONDS = 1800.0


class Strategy:
    def __init__(self, cluster: Cluster, threads: int | None) -> None:
        self.cluster = cluster
        self.threads = threads or usable_cores()
        self._config = session_config(threads)
        self._config.allow_soft_placement = True
        if threads and cluster.workers == 1:
            # Operations that ran side by side would each add a thread to those of the pool.
            self._config.inter_op_parallelism_threads = 1
            self._config.use_per_session_threads = True
        self.device, self._target = "", ""
        self.is_waiting = False
        self._keys = itertools.count(1)
        if cluster.workers > 1:
            self._join()

    def _join(self) -> None:
        addresses, rank = self.cluster
        self.device = f"/job:worker/replica:0/task:{rank}"
        self._config.experimental.collective_group_leader = "/job:worker/replica:0/task:0"
        self._config.device_filters.append(self.device)
        try:
            self._server = tf.distribute.Server(
                {"worker": list(addresses)}, "worker", rank, "grpc", self._config
            )
        except tf.errors.OpError:
            raise InputError(
                f"cannot listen on {addresses[rank]}; free that port, or change it in TF_CONFIG"
            ) from None
        self._target = self._server.target

    def open_session(self, graph: tf.Graph) -> tf.Session:
        return tf.Session(self._target, graph, self._config)

    def wait_for(self, call: Callable[[], Result]) -> Result:
        """Make a call that needs the other workers, in a way that Ctrl-C can end."""
        if self.cluster.workers == 1:
            return call()
        outcome: Future[Result] = Future()

        def work() -> None:
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

        self.is_waiting = True
        threading.Thread(target=work, daemon=True).start()
        result = outcome.result()
        self.is_waiting = False
        return result

    def mean(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Each float32 tensor's mean over the workers. They travel as one message."""
        if self.cluster.workers == 1:
            return list(tensors)
        total = tf.raw_ops.CollectiveReduceV2(
            input=tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0),
            group_size=self.cluster.workers,
            group_key=1,
            instance_key=next(self._keys),
            ordering_token=[],
            merge_op="Add",
            final_op="Div",
            timeout_seconds=PATIENCE_SECONDS,
        )
        parts = tf.split(total, [tensor.shape.num_elements() for tensor in tensors])
        return [tf.reshape(part, it.shape) for part, it in zip(parts, tensors, strict=True)]
