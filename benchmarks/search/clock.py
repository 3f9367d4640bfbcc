"""Runs a peer on a virtual clock. Its own computation takes no virtual time."""

import heapq
import itertools
from typing import Any, NamedTuple, Protocol

from benchmarks.search.problems import Params, Problem


class Job(NamedTuple):
    """An evaluation that a peer requests. `handle` is the peer's own reference to it.

    Attributes:
        resumes_from: The fraction that a checkpoint already covers, whose time is not charged.
    """

    handle: Any
    params: Params
    case_index: int
    seed: int
    fraction: float = 1.0
    resumes_from: float = 0.0


class Peer(Protocol):
    """Another search method."""

    def request_job(self, may_start_trial: bool) -> Job | None:
        """Returns the next evaluation for an idle CPU, if there is one."""

    def report_loss(self, job: Job, loss: float) -> None:
        """Takes the result of a job."""

    def get_winner(self) -> Params:
        """Returns the config that the method recommends."""


class SearchResult(NamedTuple):
    """The true loss of one search's winner, and the virtual time that the search took."""

    loss: float
    cpu_seconds: float
    wall_seconds: float


def run_peer(peer: Peer, problem: Problem, cpu_count: int, cpu_budget: float) -> SearchResult:
    """Starts trials until `cpu_budget` seconds are committed, then finishes the open ones."""
    running: list[tuple[float, int, Job, float]] = []
    now, cpu_seconds, order = 0.0, 0.0, itertools.count()
    while True:
        while len(running) < cpu_count and (job := peer.request_job(cpu_seconds < cpu_budget)):
            run = job.params, job.case_index, job.seed
            loss, seconds = problem.evaluate(*run, job.fraction)
            if job.resumes_from:
                seconds -= problem.evaluate(*run, job.resumes_from).cpu_seconds
            cpu_seconds += seconds
            heapq.heappush(running, (now + seconds, next(order), job, loss))
        if not running:
            return SearchResult(problem.compute_true_loss(peer.get_winner()), cpu_seconds, now)
        now, _, job, loss = heapq.heappop(running)
        peer.report_loss(job, loss)
