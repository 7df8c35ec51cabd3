/* LMDB would open a truncated file and then die of SIGBUS. Yet a sound file is short too, when a
 * transaction has freed its last pages before writing them. So a short file is accepted if every
 * page that it lacks is on the free list. The list may itself be missing, so it is read with
 * pread() and not through LMDB, going by LMDB's data format 1. */
#include "storage/stores/lmdb/env.h"

#include <sys/stat.h>
#include <unistd.h>

enum { BRANCH = 1, LEAF = 2, BIG_DATA = 1, DEPTH_MAX = 16 };

struct page {
    uint64_t number;
    uint16_t pad, flags, lower, upper;
    uint16_t nodes[];
};

/* The key follows, and then in a leaf the data, or the number of the page where it starts. */
struct node {
    uint16_t low, high, flags, key_size;
};

struct meta {
    uint64_t page_header[2], magic_and_version, address, map_size;
    uint64_t free_tree[5], free_root, main_tree[6], last_page, transaction;
};

struct census {
    int fd;
    uint64_t page_size, pages; /* in the file */
    uint64_t visited, missing_but_free;
    int failure; /* of a read, which says nothing of the file's length */
};

static bool read_at(struct census *census, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got = pread(census->fd, bytes, size, (off_t)offset);
    if (got < 0 && errno != EINVAL) /* EINVAL: a damaged page gave an impossible offset */
        census->failure = evb_fail_errno("read the environment");
    return got == (ssize_t)size;
}

/* A list is a count, and then page numbers from the highest down. */
static bool count_list(struct census *census, uint64_t offset)
{
    uint64_t count, number = UINT64_MAX;
    if (!read_at(census, offset, &count, sizeof count))
        return false;
    for (uint64_t i = 1; i <= count && number >= census->pages; i++) {
        if (!read_at(census, offset + i * sizeof number, &number, sizeof number))
            return false;
        census->missing_but_free += number >= census->pages;
    }
    return true;
}

static bool count_tree(struct census *census, uint64_t number, int depth)
{
    struct page page;
    uint64_t start = number * census->page_size;
    if (number >= census->pages || depth > DEPTH_MAX || ++census->visited > census->pages ||
        !read_at(census, start, &page, sizeof page) || !(page.flags & (BRANCH | LEAF)))
        return false;
    for (uint64_t at = sizeof page; at < page.lower; at += sizeof *page.nodes) {
        uint16_t offset;
        struct node node;
        if (!read_at(census, start + at, &offset, sizeof offset) ||
            !read_at(census, start + offset, &node, sizeof node))
            return false;
        uint64_t data = start + offset + sizeof node + node.key_size;
        uint64_t child = node.low | (uint64_t)node.high << 16 | (uint64_t)node.flags << 32;
        if (page.flags & LEAF && node.flags & BIG_DATA) {
            if (!read_at(census, data, &data, sizeof data))
                return false;
            data = data * census->page_size + sizeof page;
        }
        if (!(page.flags & LEAF ? count_list(census, data) : count_tree(census, child, depth + 1)))
            return false;
    }
    return true;
}

int evb_env_check_length(MDB_env *mdb, MDB_txn *txn)
{
    struct census census = {0};
    struct meta meta;
    struct stat status;
    MDB_stat tree;
    mdb_env_get_fd(mdb, &census.fd);
    mdb_env_stat(mdb, &tree);
    census.page_size = tree.ms_psize;
    uint64_t transaction = mdb_txn_id(txn);
    if (!read_at(&census, transaction % 2 * census.page_size, &meta, sizeof meta))
        return census.failure ? census.failure
                              : evb_fail(EVB_EDAMAGED,
                                         "damaged: the environment is cut short, within its roots");
    if (fstat(census.fd, &status) < 0)
        return evb_fail_errno("read the environment's size");
    census.pages = (uint64_t)status.st_size / census.page_size;
    /* If the root has moved on, a writer is at work, and has been able to read the file. */
    if (meta.last_page < census.pages || meta.transaction != transaction ||
        (count_tree(&census, meta.free_root, 0) &&
         census.missing_but_free == meta.last_page + 1 - census.pages))
        return 0;
    TRY(census.failure);
    return evb_fail(EVB_EDAMAGED,
                    "damaged: the environment is cut short, to %jd of %" PRIu64 " bytes",
                    (intmax_t)status.st_size, (meta.last_page + 1) * census.page_size);
}
