"""The playground: from a request's first byte to its answer's last, over a real connection."""

import json
import statistics
import threading
import time
from http.client import HTTPConnection

import numpy as np

from benchmarks.timing import target
from gradfit.options import OPTIMIZERS
from gradfit.teaching.play.points import opening_points
from gradfit.teaching.play.server import PlaygroundServer


def drag() -> None:
    server = PlaygroundServer(opening_points([], {}))
    threading.Thread(target=server.serve, daemon=True).start()
    connection, random = HTTPConnection("127.0.0.1", server.port), np.random.default_rng(0)
    x = random.uniform(0, 4, 200)
    y = 3 + x + random.normal(size=200)

    def milliseconds(settings: dict[str, object]) -> float:
        y[0] += 0.01
        body, start = json.dumps({"x": x.tolist(), "y": y.tolist(), **settings}), time.perf_counter()
        connection.request("POST", f"/race?token={server.token}", body, {"Origin": f"http://127.0.0.1:{server.port}"})
        assert len(json.load(connection.getresponse())["runs"][0]["steps"]) == 101
        return 1000 * (time.perf_counter() - start)

    print("\nA drag on 200 points, 100 steps\n\n| | First, ms | Median of 50, ms |\n| --- | --- | --- |")
    medians = {}
    for name, settings in {
        "gd": {},
        "gd, standardized": {"standardize": True},
        "six optimizers": {"optimizers": OPTIMIZERS},
        "six optimizers, standardized": {"optimizers": OPTIMIZERS, "standardize": True},
    }.items():
        times = [milliseconds(settings) for _ in range(50)]
        medians[name] = statistics.median(times)
        print(f"| {name} | {times[0]:.1f} | {medians[name]:.1f} |")
    server.stop()
    target("Playground, a drag on 200 points, the slowest setting", max(medians.values()), 50, " ms", most=True)
