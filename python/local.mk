EXTRA_DIST += docs/python.md python/MANIFEST.in python/check python/check-newest \
	python/packages python/setup.py python/README.md \
	python/extension/arrow.c python/extension/batches.c python/extension/binding.h \
	python/extension/calls.c python/extension/columns.c python/extension/columns.h \
	python/extension/digests.c python/extension/filters.c python/extension/handle.c \
	python/extension/keys.c python/extension/keys.h python/extension/module.c \
	python/extension/records.c python/extension/text.c python/extension/transaction.c \
	python/src/everbloom/_batches.py python/src/everbloom/_filter.py \
	python/src/everbloom/_leases.py python/src/everbloom/_shards.py \
	python/tests/test_columns.py python/tests/test_leases.py python/tests/test_urls.py docs/dask.md \
	python/src/everbloom/__init__.py python/src/everbloom/_native.pyi \
	python/src/everbloom/_options.py python/src/everbloom/_records.py python/src/everbloom/_types.py \
	python/src/everbloom/dask.py python/src/everbloom/py.typed \
	python/tests/conftest.py python/tests/test_dask.py python/tests/test_examples.py \
	python/tests/test_filter.py python/tests/test_records.py python/tests/test_sets.py \
	python/tests/test_sharing.py python/tests/test_lmdb.py python/tests/test_fleet.py

EXTRA_DIST += docs/scrapy.md bench/scrapy_crawl.py \
	python/src/everbloom/scrapy/__init__.py python/src/everbloom/scrapy/_dupefilter.py \
	python/src/everbloom/scrapy/_engine.py python/src/everbloom/scrapy/_marks.py \
	python/src/everbloom/scrapy/_queue.py python/src/everbloom/scrapy/_scheduler.py \
	python/src/everbloom/scrapy/_takeover.py python/src/everbloom/scrapy/_recrawl.py \
	python/src/everbloom/scrapy/redis.py python/src/everbloom/scrapy/_failures.py \
	python/tests/test_scrapy_redis.py python/tests/test_scrapy_commands.py \
	python/tests/crawling.py python/tests/test_scrapy.py python/tests/test_scrapy_jobs.py \
	python/tests/test_scrapy_scheduler.py python/tests/test_scrapy_stops.py

.PHONY: check-python
check-python: $(bin_PROGRAMS)
	PATH='$(abs_builddir)/tools':"$$PATH" $(srcdir)/python/check
