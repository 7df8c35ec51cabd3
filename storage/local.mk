libinternal_la_SOURCES += \
	storage/access.c storage/access.h \
	storage/commit.c \
	storage/copy.c \
	storage/file_store.c \
	storage/filter.h \
	storage/follow.c \
	storage/image.c storage/image.h storage/image_writer.c \
	storage/inspect.c \
	storage/journal.c storage/journal.h \
	storage/lmdb_env.c storage/lmdb_env.h storage/lmdb_length.c \
	storage/lmdb_lock.c storage/lmdb_lock.h storage/lmdb_open.c \
	storage/lmdb_resident.c storage/lmdb_resident.h storage/lmdb_store.c storage/lmdb_txn.c \
	storage/load.c \
	storage/memory_store.c \
	storage/merging.c \
	storage/open.c \
	storage/operations.c \
	storage/posix.c storage/posix.h \
	storage/store.c storage/store.h \
	storage/survey.c storage/survey.h
