"""A Scrapy dupefilter: DUPEFILTER_CLASS = "everbloom.scrapy.DupeFilter"."""

from ._dupefilter import DupeFilter

__all__ = ["DupeFilter"]
