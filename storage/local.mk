libinternal_la_SOURCES += \
	storage/format/changes.c storage/format/changes.h \
	storage/format/image.c storage/format/image.h \
	storage/format/journal.c storage/format/journal.h \
	storage/format/output.c storage/format/output.h \
	storage/runs/combine.c storage/runs/combine.h \
	storage/runs/compaction.c \
	storage/runs/limits.c storage/runs/limits.h \
	storage/runs/lookup.c \
	storage/runs/run.c storage/runs/run.h \
	storage/runs/scan.c storage/runs/scan.h \
	storage/runs/scan_ahead.c \
	storage/runs/writer.c storage/runs/writer.h \
	storage/stores/location.c \
	storage/stores/mapping.c storage/stores/mapping.h \
	storage/stores/memory_store.c \
	storage/stores/posix.c storage/stores/posix.h \
	storage/stores/store.c storage/stores/store.h \
	storage/stores/temporary_store.c \
	storage/stores/file/access.c storage/stores/file/access.h \
	storage/stores/file/file_store.c \
	storage/stores/file/tail.c storage/stores/file/tail.h \
	storage/stores/lmdb/env.c storage/stores/lmdb/env.h \
	storage/stores/lmdb/env_open.c \
	storage/stores/lmdb/length.c \
	storage/stores/lmdb/lmdb_store.c \
	storage/stores/lmdb/lock.c storage/stores/lmdb/lock.h \
	storage/stores/lmdb/txn.c
