/* The one definition of the fields and enums that cross between C and Python. Each is a list macro that
 * applies X to every item. The C enums, the struct sequences that Python reads by name and the module's
 * constants are all generated from these lists, and a test holds _core.pyi to them. */
#ifndef APROF_BASE_SCHEMA_H
#define APROF_BASE_SCHEMA_H

/* clang-format off */

/* ---- Enums that cross as names: X(constant, name) ---- */

/* What a row counts. */
#define ROW_KINDS(X) \
    X(RESULT, "result")     /* objects that a site's instruction produced */ \
    X(IMPLICIT, "implicit") /* other objects made while it ran */ \
    X(BUFFER, "buffer")     /* blocks that are not objects */ \
    X(GROWTH, "growth")     /* what resizing added to blocks */ \
    X(NATIVE, "native")     /* blocks from malloc; the row's type is the library that asked, and its stack */ \
    X(RESIDENT, "resident") /* an estimate: growth of resident memory that no block explains */ \
    X(STATISTIC, "statistic") /* no blocks: see ledger/statistics.h */

/* What was running when a block was allocated, whichever site is charged. */
#define CAUSES(X) \
    X(BY_CALL, "call") \
    X(BY_OPERATOR, "operator") \
    X(BY_OTHER_INSTRUCTION, "other") \
    X(BY_DISPLAY, "display") \
    X(BY_TRACE_FUNCTION, "trace_function") \
    X(BY_RESUME, "resume") /* the interpreter, as when it prepares new code for a coverage tool */

/* How a walk of the heap ended. WALK_KILLED is first, and so 0, because a walker that is killed cannot write
 * a status. */
#define WALK_STATUSES(X) \
    X(WALK_KILLED, "killed") \
    X(WALK_DONE, "done") \
    X(WALK_CRASHED, "crashed") \
    X(WALK_STUCK, "stuck") \
    X(WALK_OUT_OF_MEMORY, "out of memory") \
    X(WALK_TOO_LARGE, "too large")

/* ---- Enums that cross as module constants: X(constant, value) ---- */

/* A scope verdict says whether code is the user's. HIDDEN is 0 so that an empty entry of the site cache reads
 * as hidden. */
#define VERDICTS(X) \
    X(HIDDEN, 0)  /* the profiler's own frames, and frames that have not started */ \
    X(OUTSIDE, 1) /* charged to the nearest caller that is inside */ \
    X(INSIDE, 2)

/* The flags in a code object's marker. Builds store them, so their values cannot change. */
#define MARKER_FLAGS(X) \
    X(OPTED_IN, 1) \
    X(OPTED_OUT, 2)

/* ---- Structs: X(field, docstring) ---- */

/* The fields that the core can fill in. The Place class that configure() is given may have any of them. */
#define PLACE_FIELDS(X) \
    X(function, "the qualified name") \
    X(module, "the name of the module") \
    X(file, "the name of the file") \
    X(first_line, "where the function starts") \
    X(first_column, "nonzero only for lambdas and generator expressions") \
    X(line, "where the instruction starts") \
    X(column, "in UTF-8 bytes, or None") \
    X(end_line, "where the instruction ends") \
    X(end_column, "in UTF-8 bytes, or None") \
    X(pc, "the offset in the original bytecode, or None for a whole function") \
    X(opcode, "the name of the instruction")

/* The counters of a row that need no rule of their own. They are added up when rows merge, and the figure for
 * a list or a dict includes that for its array or table. A new one goes last. Journals store these names, so
 * they need no new version. CONTRIBUTING.md says where to count. */
#define SUMMED_COUNTERS(X) \
    X(collected_bytes, "the bytes of the blocks that were freed during a collection") \
    X(untouched_bytes, "the part of live_bytes that takes no memory, since it was never written") \
    PEAK_COUNTERS(X)

/* Those of them that native/peak_rows.c writes at a peak of the footprint. */
#define PEAK_COUNTERS(X) \
    X(peak_resident, "the bytes that were in memory at the peak of the process's footprint") \
    X(peak_resident_count, "live_count at that moment") \
    X(joint_resident, "the bytes that were in memory at the peak of the whole program's footprint") \
    X(joint_resident_count, "live_count at that moment")

#define LEDGER_ROW_FIELDS(X) \
    X(id, "what a SeriesChange calls this row") \
    X(place, "the instruction that is charged") \
    X(type, "the name of the objects' type; empty for other blocks") \
    X(kind, "one of ROW_KINDS") \
    X(via, "the out-of-scope package that was called, or empty") \
    X(package, "the package that was running inside that call, or empty") \
    X(imports, "the chain of the import that was running, or empty") \
    X(stack, "the callers, nearest first") \
    X(callees, "the frames inside that call, innermost first") \
    X(label, "the id of the labels, or 0") \
    X(thread, "the name of the thread, or empty") \
    X(cause, "one of CAUSES") \
    X(instrumented, "whether the function has probes") \
    X(sampled, "1 if its blocks were made while callers were sampled") \
    X(count, "blocks allocated") \
    X(bytes, "bytes allocated, with a result's storage") \
    X(live_count, "blocks not yet freed") \
    X(live_bytes, "bytes not yet freed") \
    X(peak_count, "live_count when the heap was largest") \
    X(peak_bytes, "live_bytes when the heap was largest") \
    X(examined, "objects that a collection has met") \
    X(collected, "blocks freed during a collection") \
    SUMMED_COUNTERS(X)

#define SERIES_CHANGE_FIELDS(X) \
    X(row, "the id of a LedgerRow") \
    X(at, "the end of the step: nanoseconds in the timeline, full collections in the heap series") \
    X(amount, "bytes allocated in the timeline, the change in live objects in the heap series") \
    X(live_bytes, "the change in live bytes")

#define PAUSES_FIELDS(X) \
    X(collections, "how many collections of this generation ran") \
    X(total_ns, "their total time") \
    X(worst_ns, "the time of the longest")

#define READOUT_FIELDS(X) \
    X(rows, "an iterable of LedgerRow, with a length") \
    X(timeline, "an iterable of SeriesChange, with a length") \
    X(timeline_step_ns, "the timeline's step, or 0 if none is kept") \
    X(heap, "the same") \
    X(heap_step, "the heap series' step, or 0 if none is kept") \
    X(samples, "a copy of the table of sampled stacks, as bytes; empty if there is none") \
    X(sampled_places, "a dict of the places that its nodes name, by their ids") \
    X(pauses, "a list of GenerationPauses, youngest first") \
    X(unknown_resizes, "resizes of blocks from before the start, whose old size is unknown") \
    X(unknown_resize_bytes, "the new sizes of those blocks") \
    X(memory, "a MemoryRecord, as bytes") \
    X(missed_native, "whether malloc was to be counted, and some calls of it were not seen") \
    X(displaced, "whether another tool removed the allocator hooks") \
    X(exhausted, "whether the core ran out of memory or rows")

/* The first four add up to the resident size, with swap. */
#define SIZE_FIELDS(X) \
    X(footprint, "what the kernel cannot drop, and this process is the one to count") \
    X(own, "the profiler's memory, as far as it is known") \
    X(file_backed, "pages of files") \
    X(borrowed, "pages that another process made") \
    X(inherited, "the part of `borrowed` that came with a fork") \
    X(shared, "pages that other processes map too, whoever made them") \
    X(tables, "the part of `own` that is the core's tables") \
    X(explained, "the rows' live bytes that are in memory, or 0 while the profiler is off") \
    X(high_water_mark, "the most that was ever resident") \
    X(is_coarse, "whether the kernel keeps no account of single pages, as under gVisor")

#define SAMPLER_ROW_FIELDS(X) \
    X(place, "the instruction that was running") \
    X(stack, "the callers, nearest first") \
    X(label, "the id of the labels, or 0") \
    X(thread, "the name of the thread, or empty") \
    X(samples, "how often it was seen") \
    X(nanoseconds, "the time that those samples stand for")

#define TRACER_ROW_FIELDS(X) \
    X(place, "the function") \
    X(stack, "the callers, nearest first") \
    X(calls, "calls and resumptions") \
    X(nanoseconds, "wall time, without callees") \
    X(bytes, "bytes allocated, without callees") \
    X(objects, "objects made, without callees")

#define TRACER_READOUT_FIELDS(X) \
    X(rows, "a list of TracerRow") \
    X(too_deep, "whether calls went untraced for lack of C stack")

#define HEAP_ENTRY_FIELDS(X) \
    X(path, "the steps that lead to the objects") \
    X(sole_steps, "has bit n set if dropping the references of step n would free them") \
    X(also, "the other paths that lead to them or to what holds them; for garbage, its cycle") \
    X(type, "the name of their type") \
    X(row, "the id of the LedgerRow that has these blocks, or 0") \
    X(stack, "the native stack that made them, if they were traced") \
    X(sample, "1 + the index of the sampled stack that made them, or 0") \
    X(sample_weight, "the bytes that they stand for in that sample") \
    X(count, "objects") \
    X(bytes, "their bytes, with their storage") \
    PAGE_FIGURES(X)

/* What heap/block_pages.c finds out about those bytes. */
#define PAGE_FIGURES(X) \
    X(shared, "those on pages that other processes map too") \
    X(swept, "those on other pages that a full collection writes to, if any page is shared") \
    X(untouched, "those on pages that were never written") \
    X(pinned, "the free memory in pymalloc's arenas that they keep from being given back")

#define HEAP_READOUT_FIELDS(X) \
    X(status, "one of WALK_STATUSES") \
    X(culprit, "the type whose tp_traverse crashed or hung, or empty") \
    X(entries, "a list of HeapEntry") \
    X(smallest, "paths that hold this many bytes are all listed") \
    X(malloc_heaps, "the fields of platform/malloc_heaps.h's MallocHeaps") \
    X(clues, "lines of JSON: see waste/clues.h") \
    X(ledger, "the Readout of the same moment, or None")

/* The struct sequences that the module exports: X(type, fields). */
#define READOUT_STRUCTS(X) \
    X(LedgerRow, LEDGER_ROW_FIELDS) \
    X(SeriesChange, SERIES_CHANGE_FIELDS) \
    X(GenerationPauses, PAUSES_FIELDS) \
    X(Readout, READOUT_FIELDS) \
    X(Size, SIZE_FIELDS) \
    X(SamplerRow, SAMPLER_ROW_FIELDS) \
    X(TracerRow, TRACER_ROW_FIELDS) \
    X(TracerReadout, TRACER_READOUT_FIELDS) \
    X(HeapEntry, HEAP_ENTRY_FIELDS) \
    X(HeapReadout, HEAP_READOUT_FIELDS)

/* clang-format on */

#define MODULE_NAME "_aprof.runtime._core"
#define IMPORT_LINK " > " /* joins the modules of an import's chain */
#define CALL_LINK "()"    /* follows a module that was called, and not being imported */

/* The steps of holder paths that reports treat specially. Profiles store these strings, so profile/holders.py
 * has them too, and a test compares the two lists. */
#define OWN_GROUP "<aprof>"
#define INTERPRETER_GROUP "<interpreter>"
#define INTERNED_GROUP "<interned strings>"
#define UNREFERENCED_GROUP "<unreferenced>"
#define C_CODE_GROUP "<C code>"
#define GARBAGE_GROUP "<garbage>"
#define FROZEN_GROUP "<frozen garbage>"
#define UNTRAVERSABLE_GROUP "<uncollectable>"
#define SMALL_GROUP "<small holders>"
#define FORK_HOOKS_GROUP "<os.register_at_fork hooks>"
#define LIBRARY_GROUP "<library>"
#define LOST_GROUP "<lost>"
#define BUFFER_GROUP "<buffer>"
#define MALLOC_GROUP "<malloc>"
#define RESIDENT_GROUP "<resident>"
#define HEADERS_TYPE "<malloc headers>"
#define TASK_STEP " -> task"
#define BOUNDED_CACHE_STEP ".<bounded cache>"
#define MAX_OTHER_PATHS 12
#define WALKER_NAME "aprof-heap"

#define AS_COUNTER(name, doc) int64_t name;
#define AS_ENUMERATOR(constant, name) constant,
#define AS_ENUMERATOR_WITH_VALUE(constant, value) constant = value,

#endif
