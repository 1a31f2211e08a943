"""A session alone, or among workers that average through TensorFlow's collective operations."""

import itertools
from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from core.errors import InputError
from core.parallel import usable_cores
from core.training.cluster import Cluster

# Long enough for the chief to validate and save while the others wait.
PATIENCE_SECONDS = 1800.0


class Team:
    def __init__(self, cluster: Cluster, threads: int | None) -> None:
        self.cluster = cluster
        self.loaders = max((threads or usable_cores()) // 2, 1)
        self.config = tf.ConfigProto(
            intra_op_parallelism_threads=threads or 0,
            inter_op_parallelism_threads=1 if cluster.workers == 1 else 0,
            allow_soft_placement=True,
        )
        self.config.gpu_options.allow_growth = True
        self.device, self.target = "", ""
        self._keys = itertools.count(1)
        if cluster.workers > 1:
            self._join()

    def _join(self) -> None:
        addresses, rank = self.cluster
        self.device = f"/job:worker/replica:0/task:{rank}"
        self.config.experimental.collective_group_leader = "/job:worker/replica:0/task:0"
        self.config.device_filters.append(self.device)
        try:
            self._server = tf.distribute.Server(
                {"worker": list(addresses)}, "worker", rank, "grpc", self.config
            )
        except tf.errors.OpError:
            raise InputError(
                f"cannot listen on {addresses[rank]}; free that port, or change it in TF_CONFIG"
            ) from None
        self.target = self._server.target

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
