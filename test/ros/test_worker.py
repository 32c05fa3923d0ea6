from queue import Queue

from bev_perception.ros.worker import NewestWorker


def test_the_newest_waiting_job_of_each_lane_wins():
    started, permits = Queue(), Queue()
    worker = NewestWorker(lambda job: (started.put(job), permits.get(timeout=30)), print)
    worker.start()
    assert not worker.submit(1)
    assert started.get(timeout=30) == {0: 1}
    assert [worker.submit(job) for job in (2, 3, 4)] == [False, True, True]
    assert not worker.submit(5, lane=7)
    permits.put(None)
    assert started.get(timeout=30) == {0: 4, 7: 5}
    permits.put(None)
    worker.stop()
    assert worker.failure is None
