"""What a task costs on Ray beyond its work, on a two-node cluster on loopback."""

import time

from ray.cluster_utils import Cluster

from aggravation_agents.evaluation.scoring import CHUNK, Match, lineup_of, play_chunk
from aggravation_agents.workers import loopback_only, ray_workers
from aggravation_env import Rules, make_player

TASKS = 1000

if __name__ == "__main__":
    match = Match(lineup_of(make_player("expert"), "random", Rules()), 0, make_player("race"))
    answer = play_chunk(match, range(CHUNK))
    began = time.perf_counter()
    play_chunk(match, range(CHUNK))
    print(f"a task's work, {CHUNK} games: {1000 * (time.perf_counter() - began):.0f} ms")
    with loopback_only():  # also for the connection, or Ray would look for the cluster at this machine's own address
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        try:
            cluster.add_node(**node)
            with ray_workers(cluster.address) as workers:
                # The same input and the same size of answer as a real task, but no games.
                results = workers.map(lambda shared, _: shared[1], (match, answer), range(TASKS + 200))
                for _ in range(200):
                    next(results)
                began, driver = time.perf_counter(), time.process_time()
                count = sum(1 for _ in results)
                wall, busy = (time.perf_counter() - began) / count, (time.process_time() - driver) / count
        finally:
            cluster.shutdown()
    print(f"overhead for each task: {1000 * wall:.2f} ms in all, {1000 * busy:.2f} ms of the driver's processor")
