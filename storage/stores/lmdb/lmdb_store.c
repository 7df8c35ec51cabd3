/* A filter in LMDB: the bytes that a file would have, in extents.
 *
 *   NAME \0              the head: the id of the current generation, and its size
 *   NAME \0 ID OFFSET    an extent; both numbers are big-endian, so extents sort by offset
 *
 * Bytes that no extent covers are zero. A draft is a generation that the head does not name yet.
 * The writer lock is a byte of the data file, chosen by the name: LMDB's own lock covers all
 * filters and belongs to one thread, so it is held only within each write.
 *
 * No read transaction outlives a call, since it would keep every writer in the environment from
 * reusing pages. Instead a handle pins its generation, by a shared lock on another byte, and
 * writers leave pinned extents in place, much as an open file outlives its name.
 *
 * That lets view() map a value from the data file with no transaction. LMDB 0.9 gives a large value
 * pages of its own, and frees or writes those only when that key is put again or deleted. So:
 *
 * - Only extents that a head has covered are viewed, and those are never put again.
 * - A generation is deleted only in a later transaction than the one that took the head off it, and
 *   only if nobody pins it by then.
 * - A handle trusts its pin only if the head still names the generation afterwards. */
#include "core/kernel.h"
#include "storage/stores/lmdb/env.h"
#include "storage/stores/posix.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    NAME_BYTES_MAX = 400,
    PAGE_HEADER = 16, /* before a large value; it starts with the page's number */
    /* For all but pieces. Larger values need neighbouring free pages, which small commits break up,
     * so the file would keep growing. */
    EXTENT_MAX = 4096 - PAGE_HEADER,
    TXN_BYTES = 4 << 20, /* LMDB keeps what one transaction writes in private memory */
    /* A sweep deletes this much at a time, counting each extent as at least DELETION_COST. That is
     * soon done, and is at least twice what the next transaction will write. */
    SWEEP_BYTES = 32 << 20,
    DELETION_COST = 16 << 10
};

struct head {
    uint64_t id, size, checksum;
};

struct extent {
    uint64_t id, offset;
    MDB_val value;
};

struct key {
    MDB_val value;
    char bytes[NAME_BYTES_MAX + 1 + 2 * sizeof(uint64_t)];
};

struct lmdb_store {
    struct evb_store store;
    struct evb_env *env;
    char name[NAME_BYTES_MAX + 1];
    char identity[64 + NAME_BYTES_MAX];
    size_t prefix; /* bytes of the name and its NUL */
    struct evb_lock lock;
    uint64_t id, size; /* as last followed */
    uint64_t draft;    /* its id, or 0 */
    MDB_txn *txn;      /* the write transaction that is open */
    uint64_t txn_bytes;
    unsigned failures_made_good; /* of the environment's disk_failures */
    bool txn_is_callers, name_synced, pinned, replacing;
    bool appending; /* a commit has begun to put extents past the end */
    bool unswept;   /* dead extents are known to be left */
};

static struct lmdb_store *self(struct evb_store *store)
{
    return (struct lmdb_store *)store;
}

/* ---- Keys and values ---- */

static void set_name(struct lmdb_store *lmdb, const char *name)
{
    lmdb->prefix = strlen(name) + 1;
    memcpy(lmdb->name, name, lmdb->prefix);
    off_t byte = (off_t)(evb_kernel()->checksum(0, name, lmdb->prefix) >> 3) * 2;
    lmdb->lock = (struct evb_lock){.byte = byte, .fd = -1};
}

static MDB_val *extent_key(const struct lmdb_store *lmdb, uint64_t id, uint64_t offset,
                           struct key *key)
{
    uint64_t numbers[] = {htobe64(id), htobe64(offset)};
    memcpy(key->bytes, lmdb->name, lmdb->prefix);
    memcpy(key->bytes + lmdb->prefix, numbers, sizeof numbers);
    key->value = (MDB_val){lmdb->prefix + sizeof numbers, key->bytes};
    return &key->value;
}

/* Returns false unless this is the key of one of the filter's extents. */
static bool parse_key(const struct lmdb_store *lmdb, const MDB_val *key, struct extent *extent)
{
    uint64_t numbers[2];
    if (key->mv_size != lmdb->prefix + sizeof numbers ||
        memcmp(key->mv_data, lmdb->name, lmdb->prefix) != 0)
        return false;
    memcpy(numbers, (const char *)key->mv_data + lmdb->prefix, sizeof numbers);
    extent->id = be64toh(numbers[0]);
    extent->offset = be64toh(numbers[1]);
    return true;
}

/* The outcome of a search: 1 if LMDB found an entry, 0 if there is none, or else the failure. */
static int found(int code)
{
    return code == 0 ? 1 : code == MDB_NOTFOUND ? 0 : evb_lmdb_check(code, "read");
}

/* Finds the first entry whose key is at least *key. */
static int seek(const struct evb_env *env, MDB_txn *txn, MDB_val *key, MDB_val *value)
{
    MDB_cursor *cursor;
    TRY(evb_lmdb_check(mdb_cursor_open(txn, env->dbi, &cursor), "read"));
    int code = mdb_cursor_get(cursor, key, value, MDB_SET_RANGE);
    mdb_cursor_close(cursor);
    return found(code);
}

/* Finds the filter's first extent whose id and offset are at least those of *extent. */
static int seek_extent(const struct lmdb_store *lmdb, MDB_txn *txn, struct extent *extent)
{
    struct key storage;
    MDB_val *key = extent_key(lmdb, extent->id, extent->offset, &storage);
    int result = seek(lmdb->env, txn, key, &extent->value);
    return result == 1 ? parse_key(lmdb, key, extent) : result;
}

/* Finds the extent of our generation that starts at this offset. */
static int get_extent(const struct lmdb_store *lmdb, MDB_txn *txn, uint64_t offset, MDB_val *value)
{
    struct key key;
    return found(mdb_get(txn, lmdb->env->dbi, extent_key(lmdb, lmdb->id, offset, &key), value));
}

/* Deletes a generation's extents from this offset on, for as long as the budget lasts. */
static int delete_extents(const struct lmdb_store *lmdb, MDB_txn *txn, uint64_t id, uint64_t offset,
                          int64_t *budget)
{
    struct extent extent = {.id = id, .offset = offset};
    int result = 0;
    while (*budget > 0 && (result = seek_extent(lmdb, txn, &extent)) == 1 && extent.id == id) {
        struct key key;
        *budget -= (int64_t)MAX(extent.value.mv_size, DELETION_COST);
        int code = mdb_del(txn, lmdb->env->dbi, extent_key(lmdb, id, extent.offset, &key), NULL);
        TRY(evb_lmdb_check(code, "delete"));
    }
    return MIN(result, 0);
}

static uint64_t head_checksum(const struct head *head)
{
    return evb_kernel()->checksum(0, head, offsetof(struct head, checksum));
}

/* A damaged head reads as all zero: no filter opens from it, and it can still be replaced. */
static int get_head(struct lmdb_store *lmdb, MDB_txn *txn, struct head *head)
{
    MDB_val key = {lmdb->prefix, lmdb->name}, value;
    *head = (struct head){0};
    int result = found(mdb_get(txn, lmdb->env->dbi, &key, &value));
    if (result <= 0)
        return result < 0 ? result : evb_fail(-ENOENT, "no such filter");
    memcpy(head, value.mv_data, MIN(value.mv_size, sizeof *head));
    if (value.mv_size != sizeof *head || head->checksum != head_checksum(head))
        *head = (struct head){0};
    return 0;
}

static int put_head(struct lmdb_store *lmdb, uint64_t id, uint64_t size, unsigned flags)
{
    struct head head = {.id = id, .size = size};
    head.checksum = head_checksum(&head);
    MDB_val key = {lmdb->prefix, lmdb->name}, value = {sizeof head, &head};
    int code = mdb_put(lmdb->txn, lmdb->env->dbi, &key, &value, flags);
    return evb_lmdb_check(code == MDB_KEYEXIST ? EEXIST : code, "write");
}

/* ---- Pins and locks ---- */

/* Pins lie above the bytes of all writer locks. */
static int pin_command(const struct lmdb_store *lmdb, int command, uint64_t id, short type)
{
    int result =
        evb_lock_bytes(lmdb->store.fd, command, type, (off_t)(UINT64_C(1) << 62 | id >> 2), 1);
    return result < 0 ? evb_fail_errno("lock the environment") : result;
}

static int pin(struct lmdb_store *lmdb)
{
    if (!lmdb->pinned)
        TRY(pin_command(lmdb, F_OFD_SETLK, lmdb->id, F_RDLCK));
    lmdb->pinned = true;
    return 0;
}

/* The kernel tells us only of the locks of others. */
static bool is_pinned(const struct lmdb_store *lmdb, uint64_t id)
{
    return (lmdb->pinned && id == lmdb->id) || id == lmdb->draft ||
           pin_command(lmdb, F_OFD_GETLK, id, F_WRLCK) != F_UNLCK;
}

/* A child of fork() shares the descriptor, and must leave its parent's pin alone. */
static void let_go(struct evb_store *store)
{
    struct lmdb_store *lmdb = self(store);
    if (lmdb->pinned && lmdb->env->owner == getpid())
        pin_command(lmdb, F_OFD_SETLK, lmdb->id, F_UNLCK);
    lmdb->pinned = false;
}

static void move_to(struct lmdb_store *lmdb, uint64_t id)
{
    let_go(&lmdb->store);
    lmdb->id = id;
    lmdb->store.generation++;
}

static int lock(struct evb_store *store, bool wait)
{
    struct lmdb_store *lmdb = self(store);
    TRY(evb_lock_take(&lmdb->lock, lmdb->env->data_path, wait));
    int result = evb_env_check_place(lmdb->env);
    if (result < 0)
        evb_lock_release(&lmdb->lock);
    return result;
}

static void unlock(struct evb_store *store)
{
    evb_lock_release(&self(store)->lock);
}

/* ---- Reading ---- */

/* The head is read again after each new pin. If pinning fails, the next call starts afresh. */
static int follow(struct evb_store *store, uint64_t *size)
{
    struct lmdb_store *lmdb = self(store);
    for (;;) {
        struct head head = {0};
        MDB_txn *txn;
        TRY(evb_env_read(lmdb->env, &txn));
        TRY(evb_env_end(lmdb->env, txn, get_head(lmdb, txn, &head)));
        if (head.id == lmdb->id) {
            *size = lmdb->size = head.size;
            return 0;
        }
        move_to(lmdb, 0);
        TRY(pin_command(lmdb, F_OFD_SETLK, head.id, F_RDLCK));
        lmdb->id = head.id;
        lmdb->pinned = true;
    }
}

static int copy_extents(struct lmdb_store *lmdb, MDB_cursor *cursor, uint64_t offset, char *bytes,
                        size_t size)
{
    struct key storage;
    struct extent extent;
    MDB_val key = *extent_key(lmdb, lmdb->id, offset + 1, &storage);
    int code = mdb_cursor_get(cursor, &key, &extent.value, MDB_SET_RANGE);
    /* Start at the last extent that begins by `offset`. The extent at 0 is known to be there. */
    if (code == 0 || code == MDB_NOTFOUND)
        code = mdb_cursor_get(cursor, &key, &extent.value, code ? MDB_LAST : MDB_PREV);
    uint64_t next = offset, end = offset + size;
    for (; code == 0 && parse_key(lmdb, &key, &extent) && extent.id == lmdb->id &&
           extent.offset < end;
         code = mdb_cursor_get(cursor, &key, &extent.value, MDB_NEXT)) {
        uint64_t from = MAX(extent.offset, next);
        uint64_t to = MIN(extent.offset + extent.value.mv_size, end);
        if (to <= from)
            continue;
        memset(bytes + (next - offset), 0, from - next);
        memcpy(bytes + (from - offset), (char *)extent.value.mv_data + (from - extent.offset),
               to - from);
        next = to;
    }
    memset(bytes + (next - offset), 0, end - next);
    return found(code);
}

/* A generation that was not pinned all along may be gone. Its first extent is deleted first. */
static int read_in(struct lmdb_store *lmdb, MDB_txn *txn, uint64_t offset, char *bytes, size_t size)
{
    struct head head;
    MDB_val first;
    MDB_cursor *cursor;
    int result = get_extent(lmdb, txn, 0, &first);
    TRY(result);
    if (!result && get_head(lmdb, txn, &head) == 0 && head.id == lmdb->id)
        return evb_fail(EVB_EDAMAGED, "damaged: its header is missing");
    if (!result)
        return evb_fail(-ESTALE, "dropped while it was being read, or rewritten by everbloom 1.0");
    TRY(evb_lmdb_check(mdb_cursor_open(txn, lmdb->env->dbi, &cursor), "read"));
    result = copy_extents(lmdb, cursor, offset, bytes, size);
    mdb_cursor_close(cursor);
    return result;
}

static ssize_t read_at(struct evb_store *store, uint64_t offset, void *bytes, size_t size)
{
    struct lmdb_store *lmdb = self(store);
    MDB_txn *txn;
    if (offset >= lmdb->size)
        return 0;
    size = MIN(size, lmdb->size - offset);
    TRY(pin(lmdb));
    TRY(evb_lock_file_show_alive(&lmdb->env->lock_file));
    TRY(evb_env_read(lmdb->env, &txn));
    TRY(evb_env_end(lmdb->env, txn, read_in(lmdb, txn, offset, bytes, size)));
    evb_env_note_copied(lmdb->env, size);
    return (ssize_t)size;
}

/* Where the value of an extent starts in the data file. */
static int locate(struct lmdb_store *lmdb, MDB_txn *txn, uint64_t offset, size_t size,
                  uint64_t *position)
{
    struct stat status;
    MDB_stat tree;
    MDB_val value = {0};
    TRY(get_extent(lmdb, txn, offset, &value));
    if (fstat(lmdb->store.fd, &status) < 0)
        return evb_fail_errno("read the environment's size");
    mdb_env_stat(lmdb->env->mdb, &tree);
    uint64_t page = UINT64_MAX, end = (uint64_t)status.st_size;
    if (value.mv_size == size)
        memcpy(&page, (const char *)value.mv_data - PAGE_HEADER, sizeof page);
    *position = page * tree.ms_psize + PAGE_HEADER;
    if (page > end / tree.ms_psize || *position + size > end)
        return evb_fail(EVB_EDAMAGED, "damaged: the piece at byte %" PRIu64 " is missing", offset);
    return 0;
}

/* LMDB's own map moves as it grows, so the bytes are mapped a second time. */
static int view(struct evb_store *store, struct evb_mapping *mapping, uint64_t offset, size_t size,
                const uint8_t **bytes)
{
    struct lmdb_store *lmdb = self(store);
    uint64_t position = 0;
    MDB_txn *txn;
    TRY(evb_lock_file_show_alive(&lmdb->env->lock_file));
    TRY(evb_env_read(lmdb->env, &txn));
    TRY(evb_env_end(lmdb->env, txn, locate(lmdb, txn, offset, size, &position)));
    return evb_store_view_fd(store, mapping, position, size, bytes);
}

/* ---- Sweeping: deleting the generations that are neither current nor pinned ---- */

static int sweep_slice(struct lmdb_store *lmdb, MDB_txn *txn)
{
    struct head head;
    int result = get_head(lmdb, txn, &head);
    lmdb->unswept = false;
    if (result != -ENOENT && (result < 0 || !head.id)) /* a damaged head might have named any */
        return result;
    int64_t budget = SWEEP_BYTES;
    for (struct extent first = {0}; (result = seek_extent(lmdb, txn, &first)) == 1;) {
        if (first.id != head.id && !is_pinned(lmdb, first.id))
            TRY(delete_extents(lmdb, txn, first.id, 0, &budget));
        lmdb->unswept = budget <= 0;
        if (lmdb->unswept || first.id == UINT64_MAX)
            break;
        first = (struct extent){.id = first.id + 1};
    }
    return result;
}

/* A writer sweeps one slice before each transaction, so that no commit waits for a large filter to
 * be deleted, and the rest when it closes. In the caller's map, which cannot grow, the room is
 * needed at once. Release 2.0 does not pin its drafts, so a sweep needs the writer lock.
 *
 * A failure costs only space, and must not replace the message that the caller has yet to give. */
static void sweep(struct lmdb_store *lmdb, bool all)
{
    char cause[PATH_MAX];
    snprintf(cause, sizeof cause, "%s", evb_last_error());
    if (all && !lmdb->lock.held)
        lock(&lmdb->store, false);
    for (MDB_txn *txn; lmdb->lock.held && evb_env_write(lmdb->env, 0, &txn) == 0;)
        if (evb_env_end(lmdb->env, txn, sweep_slice(lmdb, txn)) < 0 || !lmdb->unswept ||
            !(all || lmdb->env->borrowed))
            break;
    if (strcmp(cause, evb_last_error()) != 0)
        evb_explain("%s", cause);
}

/* ---- Writing ----
 *
 * A draft, or a commit that has pieces, takes several transactions. What they write counts only
 * once the last of them has moved the head. */

int evb_lmdb_store_borrow(struct evb_store *store, MDB_txn *txn)
{
    struct lmdb_store *lmdb = self(store);
    if (txn && mdb_txn_env(txn) != lmdb->env->mdb)
        return evb_fail(EVB_EMISUSE, "the transaction is of another environment");
    lmdb->txn = txn;
    lmdb->txn_is_callers = txn;
    lmdb->appending = false;
    return txn ? evb_env_check_writer(lmdb->env, txn) : 0;
}

static int begin_txn(struct lmdb_store *lmdb, size_t size)
{
    if (lmdb->txn)
        return 0;
    MDB_txn *txn;
    sweep(lmdb, false);
    TRY(evb_env_write(lmdb->env, size, &txn));
    lmdb->txn = txn;
    lmdb->txn_bytes = 0;
    return 0;
}

static int end_txn(struct lmdb_store *lmdb, int result)
{
    MDB_txn *txn = lmdb->txn;
    if (!txn || lmdb->txn_is_callers)
        return result;
    lmdb->txn = NULL;
    return evb_env_end(lmdb->env, txn, result);
}

/* A program that calls evb_lmdb_end() too soon commits after it has given up the writer lock.
 * Writing over that commit would lose its keys, and free pieces that readers have mapped. */
static int check_head(struct lmdb_store *lmdb)
{
    struct head head;
    TRY(get_head(lmdb, lmdb->txn, &head));
    if (head.id != lmdb->id || head.size != lmdb->size)
        return evb_fail(-ESTALE, "another writer has committed without the filter's lock, as when "
                                 "evb_lmdb_end() is called before mdb_txn_commit()");
    return 0;
}

/* A writer that died, or whose commit failed, may have left extents past the end. */
static int begin_append(struct lmdb_store *lmdb)
{
    if (lmdb->appending)
        return 0;
    TRY(check_head(lmdb));
    lmdb->appending = true;
    return delete_extents(lmdb, lmdb->txn, lmdb->id, lmdb->size, &(int64_t){INT64_MAX});
}

static int put_extent(struct lmdb_store *lmdb, uint64_t id, uint64_t offset, const void *bytes,
                      size_t size)
{
    struct key key;
    MDB_val value = {size, (void *)bytes};
    lmdb->txn_bytes += size;
    return evb_lmdb_check(
        mdb_put(lmdb->txn, lmdb->env->dbi, extent_key(lmdb, id, offset, &key), &value, 0), "write");
}

/* Half a draft must not be committed if it would fill the caller's map, as even deleting it takes
 * pages. The transaction then goes on, and either takes all of the draft or is aborted. */
static int put(struct evb_store *store, bool draft, uint64_t offset, const void *bytes, size_t size)
{
    struct lmdb_store *lmdb = self(store);
    TRY(begin_txn(lmdb, TXN_BYTES + size));
    if (!draft)
        TRY(begin_append(lmdb));
    TRY(put_extent(lmdb, draft ? lmdb->draft : lmdb->id, offset, bytes, size));
    bool full = lmdb->txn_bytes >= TXN_BYTES;
    return full && evb_env_has_room(lmdb->env, lmdb->txn_bytes) ? end_txn(lmdb, 0) : 0;
}

static int append(struct lmdb_store *lmdb, uint64_t offset, const char *bytes, size_t size)
{
    TRY(begin_append(lmdb));
    for (size_t done = 0; done < size; done += EXTENT_MAX)
        TRY(put_extent(lmdb, lmdb->id, offset + done, bytes + done, MIN(size - done, EXTENT_MAX)));
    return put_head(lmdb, lmdb->id, offset + size, 0);
}

static int write_at(struct evb_store *store, uint64_t offset, const void *bytes, size_t size)
{
    struct lmdb_store *lmdb = self(store);
    TRY(begin_txn(lmdb, size));
    TRY(end_txn(lmdb, append(lmdb, offset, bytes, size)));
    lmdb->appending = false;
    lmdb->size = offset + size;
    return 0;
}

/* What earlier transactions have put is deleted by the next commit. */
static int cut(struct evb_store *store, uint64_t)
{
    end_txn(self(store), -ECANCELED);
    self(store)->appending = false;
    return 0;
}

/* The kernel reports a failed write once, to whichever handle's commit or sync comes next, and does
 * not try it again. If that write was the root, only a new root makes earlier commits durable. */
static int renew_root(struct lmdb_store *lmdb)
{
    unsigned failures = lmdb->env->disk_failures;
    if (failures == lmdb->failures_made_good)
        return 0;
    struct head head;
    TRY(begin_txn(lmdb, 0));
    int result = get_head(lmdb, lmdb->txn, &head);
    TRY(end_txn(lmdb, result < 0 ? result : put_head(lmdb, head.id, head.size, 0)));
    lmdb->failures_made_good = failures;
    return 0;
}

static int sync_env(struct evb_store *store)
{
    struct lmdb_store *lmdb = self(store);
    if (!lmdb->name_synced) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s", lmdb->env->data_path);
        TRY(evb_sync_name(folder));
        TRY(evb_sync_name(dirname(folder)));
    }
    lmdb->name_synced = true;
    TRY(renew_root(lmdb));
    int result = evb_lmdb_check(mdb_env_sync(lmdb->env->mdb, 1), "sync");
    lmdb->env->disk_failures += result < 0;
    store->lost_writes |= result < 0;
    return result;
}

/* A draft is pinned, since other writers sweep while a rewrite lets go of the lock. */
static int draft(struct evb_store *store, uint64_t, bool replace)
{
    uint64_t id;
    TRY(evb_random(&id));
    TRY(pin_command(self(store), F_OFD_SETLK, id | 1, F_RDLCK));
    self(store)->draft = id | 1; /* never 0 */
    self(store)->replacing = replace;
    return 0;
}

static int pause_draft(struct evb_store *store)
{
    return end_txn(self(store), 0);
}

static int publish(struct evb_store *store, uint64_t size, bool sync)
{
    (void)sync; /* the draft's pages always are */
    struct lmdb_store *lmdb = self(store);
    TRY(begin_txn(lmdb, 0));
    if (lmdb->replacing)
        TRY(check_head(lmdb));
    TRY(end_txn(lmdb, put_head(lmdb, lmdb->draft, size, lmdb->replacing ? 0 : MDB_NOOVERWRITE)));
    move_to(lmdb, lmdb->draft);
    lmdb->pinned = true;
    lmdb->draft = 0;
    lmdb->size = size;
    store->lost_writes = false;
    sweep(lmdb, false);
    return 0;
}

static void discard(struct evb_store *store)
{
    struct lmdb_store *lmdb = self(store);
    end_txn(lmdb, -ECANCELED);
    pin_command(lmdb, F_OFD_SETLK, lmdb->draft, F_UNLCK);
    lmdb->draft = 0;
    lmdb->unswept = true;
    sweep(lmdb, false);
}

/* ---- All the filters of an environment ---- */

/* Moves `name` on to the next name that has a head or extents. Returns 0 if there is none. */
static int next_name(struct evb_env *env, MDB_txn *txn, char *name, bool *has_head)
{
    MDB_val key = {strlen(name) + 1, name}, value;
    name[key.mv_size - 1] = 1; /* past this filter's head and extents */
    int result = seek(env, txn, &key, &value);
    if (result <= 0)
        return result;
    size_t length = strnlen(key.mv_data, key.mv_size);
    if (length == key.mv_size || length > NAME_BYTES_MAX)
        return evb_fail(EVB_EDAMAGED, "damaged: the environment has a key that is no filter's");
    memmove(name, key.mv_data, length + 1);
    *has_head = key.mv_size == length + 1;
    return 1;
}

/* Visits the names that have a head, or else those that have none. `each` runs outside any
 * transaction, so it may open the filter. */
static int list(struct evb_env *env, bool with_head, void (*each)(void *, const char *),
                void *context)
{
    for (char name[NAME_BYTES_MAX + 1] = "";;) {
        MDB_txn *txn;
        bool has_head = false;
        TRY(evb_env_read(env, &txn));
        int more = next_name(env, txn, name, &has_head);
        TRY(evb_env_end(env, txn, more));
        if (!more)
            return 0;
        if (has_head == with_head)
            each(context, name);
    }
}

int evb_lmdb_list(const char *path, void (*each)(void *context, const char *name), void *context)
{
    struct evb_env *env;
    int result = evb_env_acquire(path, NULL, EVB_TO_READ, &env);
    if (result == 0)
        result = list(env, true, each, context);
    else if (result == -ENOENT && env)
        result = 0;
    evb_env_release(env);
    return evb_at(path, result);
}

static void sweep_dropped(void *dropper, const char *name)
{
    struct lmdb_store dropped = {.env = self(dropper)->env, .store.fd = self(dropper)->store.fd};
    set_name(&dropped, name);
    sweep(&dropped, true);
    evb_lock_close(&dropped.lock, false);
}

/* A filter that was dropped while it was open has no writer left to sweep it. So a drop sweeps
 * every name that has no head, its own included. */
static int drop(struct evb_store *store)
{
    struct lmdb_store *lmdb = self(store);
    MDB_val key = {lmdb->prefix, lmdb->name};
    TRY(begin_txn(lmdb, 0));
    lmdb->failures_made_good = lmdb->env->disk_failures; /* this commit writes a new root */
    TRY(end_txn(lmdb, evb_lmdb_check(mdb_del(lmdb->txn, lmdb->env->dbi, &key, NULL), "delete")));
    TRY(sync_env(store));
    let_go(store);
    unlock(store);
    list(lmdb->env, false, sweep_dropped, store);
    return 0;
}

/* ---- Opening and closing ---- */

static void close_store(struct evb_store *store, bool inherited)
{
    struct lmdb_store *lmdb = self(store);
    let_go(store); /* a child of fork() may have the descriptor still, and would keep the pin */
    if (lmdb->unswept && !inherited)
        sweep(lmdb, true);
    evb_env_release(lmdb->env);
    evb_store_free(store, inherited);
}

/* Our descriptor must be of the very file that LMDB has open, and not of a copy in its place. */
static int attach(struct lmdb_store *lmdb, const char *path, MDB_env *borrowed,
                  enum evb_access access)
{
    TRY(evb_env_acquire(path, borrowed, access, &lmdb->env));
    const struct evb_env *env = lmdb->env;
    lmdb->store.path = env->data_path;
    if ((lmdb->store.fd = evb_open_file(env->data_path, O_RDONLY, 0)) < 0)
        return evb_fail_errno("open");
    snprintf(lmdb->identity, sizeof lmdb->identity, "%ju:%ju#%s", (uintmax_t)env->status.st_dev,
             (uintmax_t)env->status.st_ino, lmdb->name);
    return evb_env_check_place(env);
}

int evb_lmdb_store(const char *path, MDB_env *env, const char *name, enum evb_access access,
                   struct evb_store **store)
{
    static const struct evb_store_ops ops = {
        .follow = follow,
        .read = read_at,
        .let_go = let_go,
        .lock = lock,
        .unlock = unlock,
        .view = view,
        .write = write_at,
        .put = put,
        .cut = cut,
        .sync = sync_env,
        .drop = drop,
        .draft = draft,
        .pause = pause_draft,
        .publish = publish,
        .discard = discard,
        .close = close_store,
    };
    if (!name || !*name || strlen(name) > NAME_BYTES_MAX || strchr(name, '#'))
        return evb_fail(EVB_EOPTION, "a filter's name in LMDB has 1 to %d bytes, and no #",
                        NAME_BYTES_MAX);
    struct lmdb_store *lmdb = malloc(sizeof *lmdb);
    if (!lmdb)
        return evb_no_memory();
    *lmdb = (struct lmdb_store){.store = {&ops, &lmdb->lock, lmdb->identity, .fd = -1,
                                          .put_max = EXTENT_MAX, .atomic = true, .borrowed = env}};
    set_name(lmdb, name);
    int result = attach(lmdb, path, env, access);
    if (result < 0)
        close_store(&lmdb->store, false);
    else
        *store = &lmdb->store;
    return result;
}
