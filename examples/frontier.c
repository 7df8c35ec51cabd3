/* A crawl frontier: a queue of URLs to fetch, and a filter of every URL that was ever in it, in one
 * LMDB environment. A URL is marked seen and enqueued in one transaction, so that no crash can
 * leave it marked and never fetched, or fetched twice.
 *
 *   cc frontier.c $(pkg-config --cflags --libs everbloom lmdb) -o frontier
 *   mkdir crawl
 *   echo https://example.org/a https://example.org/b | ./frontier crawl push
 *   ./frontier crawl pop 10
 *
 * `push` takes the links of one page from each line. `pop` prints and removes the oldest URLs. */
#include <everbloom.h>
#include <lmdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Leaving at any point is safe: what was not committed is gone from both the queue and the filter.
 */
static _Noreturn void die(const char *why)
{
    fprintf(stderr, "frontier: %s\n", why);
    _Exit(EXIT_FAILURE);
}

static int check_filter(int result)
{
    if (result < 0)
        die(evb_last_error());
    return result;
}

static void check_lmdb(int code)
{
    if (code)
        die(mdb_strerror(code));
}

/* The queue's keys are serial numbers. The cursor ends with the transaction. */
static MDB_cursor *open_queue(MDB_txn *txn)
{
    MDB_dbi queue;
    MDB_cursor *cursor;
    check_lmdb(mdb_dbi_open(txn, "queue", MDB_CREATE | MDB_INTEGERKEY, &queue));
    check_lmdb(mdb_cursor_open(txn, queue, &cursor));
    return cursor;
}

/* Returns whether there is such an entry. */
static int seek(MDB_cursor *queue, MDB_cursor_op where, MDB_val *key, MDB_val *url)
{
    int code = mdb_cursor_get(queue, key, url, where);
    if (code != MDB_NOTFOUND)
        check_lmdb(code);
    return code == 0;
}

static void enqueue(MDB_cursor *queue, char *url)
{
    size_t last = 0;
    MDB_val key, value;
    if (seek(queue, MDB_LAST, &key, &value))
        memcpy(&last, key.mv_data, sizeof last);
    key = (MDB_val){sizeof last, &(size_t){last + 1}};
    check_lmdb(mdb_cursor_put(queue, &key, &(MDB_val){strlen(url), url}, MDB_APPEND));
}

static void push_page(MDB_env *env, evb_filter *seen, char *links)
{
    MDB_txn *txn;
    check_filter(evb_begin(seen)); /* always before LMDB's own lock */
    check_lmdb(mdb_txn_begin(env, NULL, 0, &txn));
    MDB_cursor *queue = open_queue(txn);
    for (char *url = strtok(links, " \t\r\n"); url; url = strtok(NULL, " \t\r\n"))
        if (check_filter(evb_add_new(seen, url, strlen(url))))
            enqueue(queue, url);
    check_filter(evb_lmdb_commit(seen, txn));
    check_lmdb(mdb_txn_commit(txn));
    check_filter(evb_lmdb_end(seen));
}

static void push(MDB_env *env)
{
    evb_options options = EVB_INIT(evb_options);
    options.flags = EVB_CREATE;
    evb_filter *seen;
    check_filter(evb_lmdb_open(env, "seen", &options, &seen));
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        push_page(env, seen, line);
    free(line);
    if (ferror(stdin))
        die("cannot read the input");
    check_filter(evb_close(seen));
}

static void pop(MDB_env *env, long count)
{
    MDB_txn *txn;
    MDB_val key, url;
    check_lmdb(mdb_txn_begin(env, NULL, 0, &txn));
    MDB_cursor *queue = open_queue(txn);
    while (count-- > 0 && seek(queue, MDB_FIRST, &key, &url)) {
        printf("%.*s\n", (int)url.mv_size, (const char *)url.mv_data);
        check_lmdb(mdb_cursor_del(queue, 0));
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the output");
    check_lmdb(mdb_txn_commit(txn));
}

int main(int argc, char **argv)
{
    int pushing = argc == 3 && strcmp(argv[2], "push") == 0;
    if (!pushing && (argc != 4 || strcmp(argv[2], "pop") != 0))
        die("usage: frontier FOLDER push | frontier FOLDER pop COUNT");

    MDB_env *env;
    check_lmdb(mdb_env_create(&env));
    check_lmdb(mdb_env_set_maxdbs(env, 2));                 /* the queue, and "everbloom" */
    check_lmdb(mdb_env_set_mapsize(env, (size_t)64 << 30)); /* address space, not disk */
    check_lmdb(mdb_env_open(env, argv[1], MDB_NOTLS, 0666));
    if (pushing)
        push(env);
    else
        pop(env, strtol(argv[3], NULL, 10));
    mdb_env_close(env);
    return EXIT_SUCCESS;
}
