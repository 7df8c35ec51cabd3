/* bloom-route: writes each record to the output that owns its key.
 *
 * Each output has a buffer, and no open or write ever blocks. So a consumer that is slow, or has
 * not opened its FIFO yet, holds up the others only once its buffer is full. */
#include "tools/input/options.h"
#include "tools/output/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct option options[] = {{"input", required_argument, NULL, 'i'},
                                        {"seed", required_argument, NULL, OPTION_SEED},
                                        {"keys", required_argument, NULL, OPTION_KEYS},
                                        KEY_OPTIONS,
                                        CLI_LAST_OPTIONS};

static const struct cli_tool tool = {
    "bloom-route",
    "Usage: bloom-route [OPTION]... OUT...\n"
    "Write each line to the one output that owns its key.\n"
    "\n"
    "OUT is a file, which is overwritten, a FIFO, or >(COMMAND). A key's owner\n"
    "depends only on the number of outputs, --seed and --keys. Lines keep their\n"
    "order, and are passed on as soon as the input pauses. Every output gets the\n"
    "header, and the first gets the lines that have no key. The tool exits once all\n"
    "that it wrote to pipes has been read.\n"
    "\n"
    "Keys are found as in bloom-dedup, so give both tools the same options.\n"
    "\n"
    "Options:\n"
    "  -i, --input FILE       read FILE in place of standard input; may be repeated\n"
    "      --seed N           seed of the hash, as in the workers' filters\n"
    "      --keys RULE        bytes (the default) or url, as in those filters\n"
    "" HELP_KEYS CLI_HELP_LAST_OPTIONS "\n"
    "Exit status is 0 when done, and 2 after an error, such as a consumer that\n"
    "leaves lines unread.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-route part-1 part-2 part-3 < urls.txt\n"
    "  $ crawl | bloom-route >(ssh one ./worker) >(ssh two ./worker)\n",
    options};

enum {
    OUTPUTS_MAX = 65536,
    BUFFERS_SIZE = 1 << 20, /* of all buffers together, so that they stay in the cache */
    BUFFER_SIZE_MIN = 16 << 10,
    /* poll() cannot tell when a FIFO gains a reader or a pipe runs empty, so we look again. */
    RETRY_MS = 10,
    IDLE_MS = 1000
};

struct output {
    const char *name;
    struct stat status;
    int fd; /* -1 while a FIFO has no reader yet, and once it is closed */
    bool closed;
    int unread; /* bytes in the pipe when we last looked, after the last write; or 0 */
    char *text;
    size_t size, capacity;
};

static struct {
    struct output *outputs;
    struct pollfd *polled;
    size_t count;
    char terminator;
} route;

[[noreturn]] static void fail(const struct output *output, int error)
{
    cli_fail("output %td (%s): %s", output - route.outputs + 1, output->name,
             error == EPIPE ? "its reader has gone, and left lines unread" : strerror(error));
}

/* ---- Opening ---- */

static void try_open(struct output *output)
{
    output->fd = open(output->name, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    if (output->fd < 0 && !(errno == ENXIO && S_ISFIFO(output->status.st_mode)))
        fail(output, errno);
}

/* A device, such as /dev/null, may be named any number of times. */
static bool is_same(const struct stat *a, const struct stat *b)
{
    return !S_ISCHR(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_input(const struct stat *status, const struct input *input)
{
    for (size_t i = 0; i < input->file_count; i++) {
        const char *file = input->files[i];
        struct stat other;
        if ((strcmp(file, "-") ? stat(file, &other) : fstat(STDIN_FILENO, &other)) == 0 &&
            is_same(status, &other))
            return true;
    }
    return false;
}

/* The other tools take a filter first, and habit could cost a user theirs. */
static bool is_filter(const struct output *output)
{
    evb_options reading = {.size = sizeof reading, .flags = EVB_READ_ONLY};
    evb_filter *filter = NULL;
    int result = S_ISREG(output->status.st_mode) ? evb_open(output->name, &reading, &filter) : -1;
    evb_close(filter);
    return result == 0 || result == EVB_EVERSION || result == EVB_EDAMAGED;
}

static void open_outputs(char *const *names, const struct input *input)
{
    cli_raise_open_file_limit();
    for (size_t i = 0; i < route.count; i++) {
        struct output *output = &route.outputs[i];
        output->name = names[i];
        if (strcmp(output->name, "-") == 0)
            cli_usage("for standard output, name /dev/stdout in place of -");
        if (stat(output->name, &output->status) == 0 && is_input(&output->status, input))
            cli_fail("%s: the input is also an output; send the output elsewhere", output->name);
        if (is_filter(output))
            cli_fail("%s: this is a filter, and the outputs are lists of lines", output->name);
        try_open(output);
        if (output->fd >= 0 && fstat(output->fd, &output->status) != 0)
            fail(output, errno);
        for (size_t other = 0; other < i; other++)
            if (is_same(&output->status, &route.outputs[other].status))
                cli_fail("%s: this output is named twice, first as %s", output->name, names[other]);
    }
}

/* The file that is standard output is left as the shell opened it, which may be to append. An empty
 * file is left too: ext4 writes a file that was truncated to the disk as soon as it is closed. */
static void truncate_files(void)
{
    struct stat standard = {0};
    fstat(STDOUT_FILENO, &standard);
    for (struct output *output = route.outputs; output < route.outputs + route.count; output++)
        if (S_ISREG(output->status.st_mode) &&
            (is_same(&output->status, &standard)
                 ? dup2(STDOUT_FILENO, output->fd) < 0
                 : output->status.st_size > 0 && ftruncate(output->fd, 0) < 0))
            fail(output, errno);
}

/* ---- Buffering ---- */

static inline void append(struct output *output, const char *text, struct record record)
{
    size_t needed = output->size + record.size + BLOCK_PADDING;
    if (needed > output->capacity && !make_room(&output->text, &output->capacity, needed, 1))
        cli_fail("out of memory");
    output_copy(output->text + output->size, text, record);
    output->size += record.size;
}

static void distribute(const struct batch *batch)
{
    uint32_t owners[EVB_STAGE_MAX];
    evb_route(batch->digests, batch->key_count, route.count, owners);
    for (size_t i = 0, keys = 0; i < batch->count; i++) {
        struct record record = batch->records[i];
        if (record.kind == RECORD_HEADING)
            for (size_t each = 0; each < route.count; each++)
                append(&route.outputs[each], batch->text, record);
        else
            append(&route.outputs[record.kind == RECORD_KEYED ? owners[keys++] : 0], batch->text,
                   record);
    }
}

static size_t fullest_buffer(void)
{
    size_t size = 0;
    for (size_t i = 0; i < route.count; i++)
        size = MAX(size, route.outputs[i].size);
    return size;
}

/* ---- Writing ---- */

/* A pipe takes up to PIPE_BUF bytes whole or not at all. So its reader never gets half a line,
 * even if we are killed, or if other routers write to the same FIFO. */
static size_t write_size(const struct output *output, size_t sent)
{
    const char *text = output->text + sent;
    size_t size = output->size - sent;
    if (!S_ISFIFO(output->status.st_mode) || size <= PIPE_BUF)
        return size;
    const char *end = memrchr(text, route.terminator, PIPE_BUF);
    return end ? (size_t)(end + 1 - text) : PIPE_BUF;
}

static void send_buffer(struct output *output)
{
    if (output->fd < 0 && !output->closed)
        try_open(output);
    size_t sent = 0;
    while (output->fd >= 0 && sent < output->size) {
        ssize_t done = write(output->fd, output->text + sent, write_size(output, sent));
        if (done < 0 && errno == EAGAIN)
            break;
        if (done < 0)
            fail(output, errno);
        sent += done;
    }
    output->size -= sent;
    if (sent > 0)
        memmove(output->text, output->text + sent, output->size);
}

/* Writes what each output takes now. */
static void send_buffers(void)
{
    for (size_t i = 0; i < route.count; i++)
        send_buffer(&route.outputs[i]);
}

static void await_room(void)
{
    for (size_t i = 0; i < route.count; i++)
        route.polled[i] = (struct pollfd){.fd = route.outputs[i].size ? route.outputs[i].fd : -1,
                                          .events = POLLOUT};
    poll(route.polled, route.count, RETRY_MS);
}

/* ---- Ending ---- */

/* A pipe takes a short input whole, even if its reader is an ssh that will fail to connect. If the
 * pipe gets fuller, others write to it too, and there is no telling when our lines are read. */
static bool is_read(struct output *output)
{
    int before = output->unread;
    bool deserted = poll(&(struct pollfd){.fd = output->fd}, 1, 0) > 0;
    if (!S_ISFIFO(output->status.st_mode) || ioctl(output->fd, FIONREAD, &output->unread) != 0)
        return true;
    if (deserted && output->unread > 0)
        fail(output, EPIPE);
    return output->unread == 0 || (before > 0 && output->unread > before);
}

/* Each is closed as soon as it can be, since a consumer may read one to its end before the next. */
static void close_outputs(void)
{
    for (size_t left = route.count; left > 0;) {
        send_buffers();
        for (struct output *output = route.outputs; output < route.outputs + route.count;
             output++) {
            if (output->fd < 0 || output->size > 0 || !is_read(output))
                continue;
            if (close(output->fd) != 0)
                fail(output, errno);
            free(output->text);
            *output = (struct output){.fd = -1, .closed = true};
            left--;
        }
        if (left > 0)
            await_room();
    }
}

static void route_input(void)
{
    size_t limit = MAX(BUFFERS_SIZE / route.count, BUFFER_SIZE_MIN);
    struct batch batch;
    enum feed_status status;
    bool started = false;
    while ((status = feed_next(&batch, fullest_buffer() ? 0 : IDLE_MS)) != FEED_END) {
        if (status == FEED_BATCH) {
            if (!started)
                truncate_files();
            started = true;
            distribute(&batch);
        }
        size_t too_full = status == FEED_PAUSED ? 1 : limit;
        if (status == FEED_PAUSED || fullest_buffer() >= limit)
            send_buffers();
        while (fullest_buffer() >= too_full) {
            await_room();
            send_buffers();
            too_full = limit;
        }
    }
    /* A fault before the first record leaves the files as they were. */
    if (!started) {
        feed_finish();
        truncate_files();
    }
    close_outputs();
    if (started)
        feed_finish();
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    signal(SIGPIPE, SIG_IGN);
    struct settings settings = SETTINGS_INIT;
    char **files = cli_allocated(calloc(argc, sizeof *files));
    size_t file_count = 0;
    while (next_own_option(argc, argv, &settings) == 'i')
        files[file_count++] = optarg;
    if (file_count == 0)
        files[file_count++] = "-";
    settings.input.files = files;
    settings.input.file_count = file_count;
    settings.input.rules.prints = true;

    route.count = argc - optind;
    if (route.count == 0 || route.count > OUTPUTS_MAX)
        cli_usage("name from 1 to %d outputs", OUTPUTS_MAX);
    route.outputs = cli_allocated(calloc(route.count, sizeof *route.outputs));
    route.polled = cli_allocated(calloc(route.count, sizeof *route.polled));
    route.terminator = settings.input.rules.terminator;

    evb_filter *hasher;
    feed_check(&settings.input, NULL);
    cli_check(evb_create(NULL, &settings.options, &hasher));
    open_outputs(argv + optind, &settings.input);
    feed_start(&settings.input, hasher);
    route_input();
    evb_close(hasher);
    free(files);
    return cli_finish(EXIT_SUCCESS);
}
