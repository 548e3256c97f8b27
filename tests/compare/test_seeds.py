import os
from functools import partial

import pytest

from freshrank.compare.seeds import run_jobs
from freshrank.events import FreshrankError
from tests.compare import jobs


@pytest.mark.parametrize("processes", [1, 2])
def test_results_keep_their_order_and_progress_reaches_the_end(processes):
    told = []
    values, ids = zip(
        *run_jobs([partial(jobs.answer, v) for v in "abc"], processes, told.append), strict=True
    )
    assert values == ("a", "b", "c") and (os.getpid() in ids) == (processes == 1)
    assert told == sorted(told) and told[-1] == 1


@pytest.mark.parametrize(("job", "message"), [(jobs.refuse, "cannot run"), (jobs.die, "process died")])
def test_one_seeds_failure_stops_the_others(job, message):
    with pytest.raises(FreshrankError, match=message):
        run_jobs([jobs.go_on, job], 2, lambda share: None)
