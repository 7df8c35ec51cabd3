"""Scrapy crawls that survive any stop: SCHEDULER = "everbloom.scrapy.Scheduler".

With a scheduler of your own, set DUPEFILTER_CLASS = "everbloom.scrapy.DupeFilter" instead.
"""

from ._dupefilter import DupeFilter
from ._scheduler import Scheduler

__all__ = ["DupeFilter", "Scheduler"]
