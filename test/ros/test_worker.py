from queue import Queue

from bev_perception.ros.worker import NewestWorker


def test_the_newest_waiting_job_wins():
    started, permits = Queue(), Queue()
    worker = NewestWorker(lambda job: (started.put(job), permits.get(timeout=30)), print)
    worker.start()
    assert not worker.submit(1)
    assert started.get(timeout=30) == 1
    assert [worker.submit(job) for job in (2, 3, 4)] == [False, True, True]
    permits.put(None)
    assert started.get(timeout=30) == 4
    permits.put(None)
    worker.stop()
    assert worker.failure is None
