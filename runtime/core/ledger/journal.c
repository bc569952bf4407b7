#include "ledger/journal.h"
#include "attribution/activity.h"
#include "attribution/threads.h"
#include "base/map.h"
#include "ledger/sample_table.h"
#include "platform/mapped_file.h"
#include "platform/process.h"
#include "platform/threads.h"

/* Both are part of the file format, which readout/journal.py reads. */
enum { VERSION = 3, HEADER_SIZE = 3072 };
typedef enum { TEXT = 1, LABEL, SITE, STACK, ROW, TIMELINE_SAMPLE, HEAP_SAMPLE } Tag;

_Static_assert(sizeof(JournalHeader) <= HEADER_SIZE, "the rows follow the header");
_Static_assert(offsetof(Row, kind) == 52 && offsetof(Row, peak_count) == 64 &&
                   sizeof(Row) == 96 + sizeof(struct {SUMMED_COUNTERS(AS_COUNTER)}),
               "readout/journal.py reads rows by this layout, so a change needs a new VERSION");
_Static_assert(sizeof(Change) == 24, "likewise");

JournalHeader *journal;
static MappedFile rows_file, log_file;
static Map logged; /* the texts, labels, sites and stacks that the log has, by tag and id */
static size_t logged_samples, unreleased_bytes;
static uint64_t window_mark; /* of the window to report; an eviction changes the id of its first row */

/* ---- Where the rows live ---- */

/* Held while the rows move between memory and the file, or the file is remapped. The GIL is not enough,
 * because a thread can fork without it, and before_fork() copies the rows. */
static Mutex rows_mutex;
static Row *copy_for_child;

static void
use_rows_in_file(void)
{
    journal = (JournalHeader *)rows_file.bytes;
    rows.all.items = (Row *)(rows_file.bytes + HEADER_SIZE);
    rows.all.capacity = (rows_file.size - HEADER_SIZE) / sizeof(Row);
}

static size_t
room_for_rows(void)
{
    return (rows.all.count + 2 * VECTOR_SLACK) * sizeof(Row);
}

static Row *
copy_of_rows(void)
{
    Row *copy = pool_alloc(NULL, room_for_rows());
    return copy ? memcpy(copy, rows.all.items, rows.all.count * sizeof(Row)) : NULL;
}

/* Switches the rows from the file to `copy`. If there was no memory for a copy, the rows stay mapped, and
 * counting stops so that they can no longer change. */
static void
leave_files(Row *copy)
{
    if (copy) {
        rows.all.items = copy;
        rows.all.capacity = room_for_rows() / sizeof(Row);
        mapped_file_close(&rows_file);
    }
    else {
        memory_exhausted = true;
        fast_path_close();
    }
    mapped_file_close(&log_file);
    map_clear(&logged);
    journal = NULL;
}

static void
before_fork(void)
{
    mutex_lock(&rows_mutex);
    copy_for_child = journal ? copy_of_rows() : NULL;
}

static void
after_fork_in_parent(void)
{
    own_free(copy_for_child);
    mutex_unlock(&rows_mutex);
}

/* The mapping is shared with the parent, so the child must switch to its own copy of the rows before it
 * counts anything. */
static void
after_fork_in_child(void)
{
    sample_table_clear();
    sample_table_keep_in(NULL);
    if (journal) {
        leave_files(copy_for_child);
    }
    mutex_unlock(&rows_mutex);
}

static void
abandon_journal(void)
{
    mutex_lock(&rows_mutex);
    journal->is_cut_short = true;
    leave_files(copy_of_rows());
    mutex_unlock(&rows_mutex);
}

void
journal_close(void)
{
    mutex_lock(&rows_mutex);
    if (rows_file.bytes) {
        if (journal) {
            journal->is_cut_short |= memory_exhausted;
        }
        rows.all.items = NULL;
        rows.all.count = rows.all.capacity = 0;
    }
    sample_table_clear();
    sample_table_keep_in(NULL);
    mapped_file_close(&rows_file);
    mapped_file_close(&log_file);
    map_clear(&logged);
    journal = NULL;
    mutex_unlock(&rows_mutex);
}

void
journal_make_room_for_row(void)
{
    if (!journal || HEADER_SIZE + room_for_rows() <= rows_file.size) {
        return;
    }
    mutex_lock(&rows_mutex);
    bool has_room = mapped_file_reserve(&rows_file, HEADER_SIZE + room_for_rows());
    mapped_file_load(&rows_file);
    use_rows_in_file();
    mutex_unlock(&rows_mutex);
    if (!has_room) {
        abandon_journal();
    }
}

bool
journal_make_room_for_sample(uint32_t nodes)
{
    if (sample_table_has_room(nodes)) {
        return true;
    }
    mutex_lock(&rows_mutex);
    bool has_room = sample_table_make_room(nodes);
    mutex_unlock(&rows_mutex);
    return has_room;
}

/* ---- The log ---- */

enum { MOST_UNRELEASED = 256 << 10 };

/* A record is a tag and two counts, then that many numbers, then that many bytes padded to a multiple of
 * 8. */
static void
log_record(Tag tag, const int64_t *numbers, size_t count, const void *bytes, size_t size)
{
    struct {
        uint16_t tag, count;
        uint32_t size;
    } head = {tag, count, size};
    size_t total = sizeof head + count * sizeof *numbers + _Py_SIZE_ROUND_UP(size, 8);
    if (journal && !mapped_file_reserve(&log_file, journal->log_size + total)) {
        abandon_journal();
    }
    if (journal) {
        char *end = log_file.bytes + journal->log_size;
        memcpy(end, &head, sizeof head);
        memcpy(end + sizeof head, numbers, count * sizeof *numbers);
        memcpy(end + sizeof head + count * sizeof *numbers, bytes ? bytes : "", size);
        __atomic_store_n(&journal->log_size, journal->log_size + total, __ATOMIC_RELEASE);
        /* Nothing here reads the log, so its pages are left to the file, and out of the process's size. */
        if ((unreleased_bytes += total) > MOST_UNRELEASED) {
            mapped_file_release(&log_file);
            unreleased_bytes = 0;
        }
    }
}

#define LOG(tag, bytes, size, ...) \
    log_record(tag, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), bytes, size)

static bool
is_new(Tag tag, uint32_t id)
{
    uint64_t key = (uint64_t)id << 8 | tag;
    if (!journal || map_get(&logged, key)) {
        return false;
    }
    map_put(&logged, key, 1);
    return true;
}

static void
log_text(Text text)
{
    if (is_new(TEXT, text)) {
        LOG(TEXT, text_utf8(text), strlen(text_utf8(text)), text);
    }
}

void
journal_note_site(const Site *site)
{
    const Function *function = site->function;
    if (is_new(SITE, site->id)) {
        log_text(function->name), log_text(function->module), log_text(function->file);
        LOG(SITE, NULL, 0, site->id, function->name, function->module, function->file, function->first_line,
            function->first_column, site->source.line, site->source.column, site->source.end_line,
            site->source.end_column, site->pc, site->opcode, function->instrumented);
    }
}

static void
log_stack(Stack stack)
{
    const uint32_t *frames = stack_frames(stack);
    if (is_new(STACK, stack)) {
        for (uint32_t i = 1; i <= frames[0]; i++) {
            journal_note_site(site_with_id(frames[i]));
        }
        LOG(STACK, frames + 1, frames[0] * sizeof *frames, stack);
    }
}

void
journal_note_row(RowId id)
{
    if (!journal) {
        return;
    }
    ContextKey key = ROW(id)->context->key;
    Text type = ROW(id)->type;
    log_text(type), log_text(key.via), log_text(key.package), log_text(key.tags.thread),
        log_text(key.tags.imports);
    journal_note_site(key.site);
    log_stack(key.stack), log_stack(key.callees);
    if (is_new(LABEL, key.tags.label)) {
        const char *json = label_as_json(key.tags.label);
        LOG(LABEL, json, strlen(json), key.tags.label);
    }
    LOG(ROW, NULL, 0, id, key.site->id, type, key.via, key.tags.thread, key.stack, key.tags.label,
        key.tags.imports, key.cause, key.package, key.callees, key.is_sampled);
    if (journal) {
        journal->is_cut_short |= memory_exhausted;
    }
}

static void
log_sample(const Series *series, const Sample *sample)
{
    logged_samples++;
    LOG(series == &timeline ? TIMELINE_SAMPLE : HEAP_SAMPLE, sample->changes.items,
        sample->changes.count * sizeof(Change), sample->at);
}

void
journal_note_sample(const Series *series, const Sample *sample)
{
    /* A series stays bounded by merging its samples, but the log only grows. So the log is rewritten once it
     * has several times as many samples as a series can. */
    if (journal && logged_samples > 4 * MAX_SAMPLES) {
        journal_rewrite();
    }
    if (journal) {
        log_sample(series, sample);
    }
}

void
journal_note_window(uint64_t mark)
{
    if (journal) {
        window_mark = mark;
        journal->first_row = first_row_since(mark);
    }
}

void
journal_note_steps(void)
{
    if (journal) {
        journal->timeline_step_ns = timeline.step;
        journal->heap_step = heap_series.step;
        journal->open_step_ends_ns = step_ends_at;
    }
}

void
journal_warn_readers(void)
{
    if (journal) {
        __atomic_fetch_or(&journal->rewrites, 1, __ATOMIC_SEQ_CST);
    }
}

void
journal_rewrite(void)
{
    if (!journal) {
        return;
    }
    journal_warn_readers();
    journal->first_row = first_row_since(window_mark);
    journal->log_size = logged_samples = 0;
    journal_note_steps();
    map_clear(&logged);
    for (RowId id = 1; id < rows.all.count; id++) {
        journal_note_row(id);
    }
    for (NodeId id = 1; sample_table && id < sample_table->node_count; id++) {
        journal_note_site(site_with_id(sample_nodes(sample_table)[id].site));
    }
    for (const Series *series = &timeline; series; series = series == &timeline ? &heap_series : NULL) {
        for (uint32_t i = 0; journal && i < series->samples.count; i++) {
            log_sample(series, &series->samples.items[i]);
        }
    }
    if (journal) {
        __atomic_fetch_add(&journal->rewrites, 1, __ATOMIC_SEQ_CST);
    }
}

void
journal_note_footprint(int64_t bytes)
{
    mutex_lock(&rows_mutex);
    if (journal) {
        journal->newest_footprint = bytes;
    }
    mutex_unlock(&rows_mutex);
}

size_t
journal_size(void)
{
    return rows_file.size + sample_table_file_size();
}

bool
journal_is_in_memory(void)
{
    return rows_file.is_in_memory;
}

bool
journal_init(void)
{
    static bool is_registered;
    return call_around_forks(&is_registered, before_fork, after_fork_in_parent, after_fork_in_child);
}

void
journal_leave_files(void)
{
    mutex_lock(&rows_mutex);
    if (journal) {
        leave_files(copy_of_rows());
    }
    sample_table_keep_in(NULL);
    mutex_unlock(&rows_mutex);
}

bool
journal_open(const char *rows_path, const char *log_path, const char *samples_path)
{
    ASSERT(!rows_file.bytes);
    MappedFile file;
    if (!mapped_file_open(&file, rows_path, HEADER_SIZE + room_for_rows())) {
        return false;
    }
    if (!mapped_file_open(&log_file, log_path, 1)) {
        mapped_file_close(&file);
        return false;
    }
    mutex_lock(&rows_mutex);
    rows_file = file;
    memcpy(file.bytes + HEADER_SIZE, rows.all.items, rows.all.count * sizeof(Row));
    own_free(rows.all.items);
    use_rows_in_file();
    sample_table_keep_in(samples_path);
    mutex_unlock(&rows_mutex);
    journal->version = VERSION;
    window_mark = 0;
    journal_rewrite();
    return true;
}
