from queue import Queue

from bev_perception.ros.worker import NewestWorker


def test_the_newest_waiting_job_of_each_lane_wins():
    started, permits = Queue(), Queue()
    worker = NewestWorker(lambda job: (started.put(job), permits.get(timeout=30)), print)
    worker.start()
    assert not worker.submit(1)
    assert started.get(timeout=30) == {0: 1}
    assert [worker.submit(job) for job in (2, 3, 4)] == [False, True, True]
    assert not worker.submit(5, queue=7)
    permits.put(None)
    assert started.get(timeout=30) == {0: 4, 7: 5}
    permits.put(None)
    worker.stop()
    assert worker.failure is None


def test_a_spare_task_waits_for_earlier_jobs_and_gives_way_to_later_ones():
    started, permits = Queue(), Queue()
    worker = NewestWorker(lambda job: (started.put(job), permits.get(timeout=30)), print)
    worker.start()
    worker.submit(1)
    assert started.get(timeout=30) == {0: 1}
    worker.in_spare_time(lambda: started.put("replaced"))
    worker.submit(2)
    worker.in_spare_time(lambda: started.put("spare"))
    for expected in ({0: 2}, "spare"):
        permits.put(None)
        assert started.get(timeout=30) == expected
    assert (worker.stop(), started.empty()) == (0, True)
