from itertools import chain

from bev_perception.bags.writer import write_bag
from bev_perception.simulation.driving.drive import Drive
from bev_perception.simulation.driving.settings import DriveSettings


def messages(**settings):
    return list(chain.from_iterable(Drive(DriveSettings(**settings))))


def simulated_bag(path, **settings):
    return write_bag(path, messages(**settings))
