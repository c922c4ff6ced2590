"""The record as the rest of the node sees it: each subject's queries, on one database."""

from tyndall_device.record.database import Database
from tyndall_device.record.delivery import DeliveryQueue
from tyndall_device.record.hours import Hours
from tyndall_device.record.minutes import Minutes
from tyndall_device.record.notes import Notes
from tyndall_device.record.time_corrections import TimeCorrections


class Store:
    def __init__(self, database: Database) -> None:
        self.minutes = Minutes(database)
        self.hours = Hours(database)
        self.delivery = DeliveryQueue(database)
        self.corrections = TimeCorrections(database)
        self.notes = Notes(database)
