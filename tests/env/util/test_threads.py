import threading
import time
import weakref

import numpy as np
import pytest

from aggravation_env.util.threads import in_slices, stop_if_unwanted


def test_slices_run_side_by_side_on_threads_that_are_used_again():
    meeting = threading.Barrier(4, timeout=30)

    def work(rows):
        meeting.wait()
        return rows.start, threading.get_ident()

    assert [start for start, _ in in_slices(work, 8, 4)] == [0, 2, 4, 6]
    before = threading.active_count()
    assert all(len({thread for _, thread in in_slices(work, 8, 4)}) == 4 for _ in range(20))
    assert threading.active_count() <= before


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_calls_off_the_other_slices_and_waits_for_them(failing):
    ended = []

    def work(rows):
        if rows.start == failing:
            raise KeyError
        try:
            for _ in range(30_000 * (rows.start == 2)):
                time.sleep(0.001)
                stop_if_unwanted()
        except BaseException:
            time.sleep(0.05)
            ended.append(rows.start)
            raise

    with pytest.raises(KeyError):
        in_slices(work, 3, 3)
    assert ended == [2]


def test_an_idle_thread_holds_no_array():
    array = np.zeros(4)
    reference = weakref.ref(array)
    in_slices(lambda rows, array=array: array[rows].sum(), 4, 2)
    del array
    assert reference() is None
