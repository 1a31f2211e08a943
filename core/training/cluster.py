"""Reading TF_CONFIG, which names the workers of a distributed run."""

import json
import os
import re
from typing import NamedTuple

from ..support.errors import InputError

_EXAMPLE = (
    '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}'
)


class Cluster(NamedTuple):
    addresses: tuple[str, ...] = ()  # the chief's first
    rank: int = 0

    @property
    def workers(self) -> int:
        return max(len(self.addresses), 1)

    @property
    def is_chief(self) -> bool:
        return self.rank == 0


ALONE = Cluster()


def trusted_cluster(trusted_network: bool) -> Cluster:
    cluster = read_cluster()
    if cluster.workers > 1 and not trusted_network:
        raise InputError(
            f"TF_CONFIG names {cluster.workers} workers, which listen on every network interface "
            "and run anyone's code, even where it names localhost; isolate their network as "
            "docs/training.md shows, then add --trusted-network"
        )
    return cluster


def read_cluster() -> Cluster:
    try:
        config = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
        if not config:
            return ALONE
        jobs, task = config["cluster"], config["task"]
        if others := sorted(set(jobs) - {"chief", "worker"}):
            raise InputError(f"TF_CONFIG names the job {others[0]}; expected only chief and worker")
        addresses = (*jobs.get("chief", ()), *jobs.get("worker", ()))
        index = int(task["index"])
        well_formed = all(re.fullmatch(r".+:\d{1,5}", address) for address in addresses)
        if well_formed and index >= 0 and len(set(addresses)) == len(addresses):
            return Cluster(addresses, addresses.index(jobs[task["type"]][index]))
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(
        f"TF_CONFIG does not name this worker among distinct ones; expected {_EXAMPLE}"
    )
