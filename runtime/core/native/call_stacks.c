#include "native/call_stacks.h"
#include "base/map.h"

/* MAX_CALLS is more than PyTorch's and OpenSSL's layers need. The other limits bound the memory of a program
 * with ever new stacks to some 30 MB. */
enum { MAX_CALLS = 64, MAX_CHAINS = 1 << 15, MAX_SEARCHED_WORDS = 512 };

/* What is the same wherever a return address occurs. */
typedef struct {
    const Image *image; /* NULL for generated code */
    uintptr_t function;
    size_t frame_size; /* 0 for the outermost call of a stack */
    size_t depth;      /* how far below the top of that frame the next return address lies */
} CallSite;

RecentChain recent_chains[1 << RECENT_CHAIN_BITS];
uint64_t unloads_seen_by_chains;

static Map call_sites; /* by return address */
static Map chains;     /* by the hash of their return addresses */
static Map images;     /* by their start */
static Map stacks;     /* by the hash of their text */

static void
forget_addresses(void)
{
    if (chains.used) {
        memset(recent_chains, 0, sizeof recent_chains);
    }
    map_clear(&call_sites);
    map_clear(&chains);
    map_clear(&images);
}

/* Another library can take the addresses of one that was unloaded. */
static void
forget_if_unloaded(void)
{
    if (UNLIKELY(unloads_seen_by_chains != PEEK(library_unloads))) {
        unloads_seen_by_chains = PEEK(library_unloads);
        forget_addresses();
    }
}

/* Steps through the frames by their known sizes. A frame of another size, as after alloca(), leads to a word
 * that is no known return address, or to a sequence that is no chain. */
Chain *
chain_looked_up(NativeCall call, RecentChain *recent)
{
    forget_if_unloaded();
    uintptr_t address = call.return_address;
    uint64_t hash = hash_mix(0, address);
    size_t height = 0;
    for (int count = 1; count < MAX_CALLS; count++) {
        const CallSite *site = address ? (CallSite *)map_get(&call_sites, address) : NULL;
        if (!site || !stack_reaches(call, height += site->frame_size)) {
            return NULL;
        }
        if (!site->frame_size) {
            break;
        }
        address = word_at(call.stack_pointer + height - site->depth);
        hash = hash_mix(hash, address);
    }
    Chain *chain = (Chain *)map_get(&chains, hash | 1);
    if (chain) {
        bool is_same_call = !memcmp(&recent->call, &call, sizeof call);
        bool is_contested = is_same_call && (recent->chain != chain || recent->matches < 0);
        *recent = (RecentChain){call, chain, .matches = is_contested ? INT32_MIN : 0};
    }
    return chain;
}

/* ---- Unwinding ---- */

static const Image *
image_with(uintptr_t address)
{
    MAP_EACH(item, &images) {
        const Image *image = (Image *)item->value;
        if (address >= image->start && address < image->end) {
            return image;
        }
    }
    static Image found;
    Image *image =
        describe_image(address, &found) ? map_put_new(&images, found.start | 1, sizeof found) : NULL;
    return image ? memcpy(image, &found, sizeof found) : NULL;
}

static CallSite *
call_site_at(uintptr_t return_address)
{
    CallSite *site = (CallSite *)map_get(&call_sites, return_address);
    if (!site && (site = map_put_new(&call_sites, return_address, sizeof *site))) {
        site->image = image_with(return_address - 1);
        site->function = start_of_function(return_address);
    }
    return site;
}

/* On x86-64 a return address is the top word of the frame that will return to it. Elsewhere the function
 * saves it in some place of its choice. */
static size_t
depth_of_return_address(NativeCall call, size_t frame_size)
{
    size_t words = frame_size / sizeof(uintptr_t);
    for (size_t i = 1; i <= words && i <= MAX_SEARCHED_WORDS; i++) {
        if (word_at(call.stack_pointer - i * sizeof(uintptr_t)) == call.return_address) {
            return i * sizeof(uintptr_t);
        }
    }
    return sizeof(uintptr_t);
}

/* Each frame is a line with its function's offset, innermost first. A line that begins with @ describes the
 * image of the frames after it, and a last line of dots says that there were more. */
static const char *
stack_of(CallSite *const *sites, size_t count)
{
    static char text[MAX_STACK_TEXT];
    const Image *last = NULL;
    size_t length = 0, at = 0;
    for (; at < count && length + 2 * MAX_IMAGE_TEXT < sizeof text; at++) {
        const Image *image = sites[at]->image;
        if (image && !image->is_hidden) {
            length += image == last ? 0 : snprintf(text + length, sizeof text - length, "\n@%s", image->text);
            length += snprintf(text + length, sizeof text - length, "\n%zx",
                               (size_t)(sites[at]->function - image->base));
            last = image;
        }
    }
    if (!length) {
        return NULL;
    }
    length +=
        snprintf(text + length, sizeof text - length, "%s", at < count || count == MAX_CALLS ? "\n..." : "");
    uint64_t hash = hash_bytes(0, text, length) | 1;
    char *stack = (char *)map_get(&stacks, hash);
    if (!stack && stacks.used < MAX_CHAINS && (stack = map_put_new(&stacks, hash, length + 1))) {
        memcpy(stack, text, length);
    }
    return stack;
}

static Chain *
chain_of_calls(const NativeCall *calls, size_t count)
{
    static CallSite *sites[MAX_CALLS];
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) {
        if (!(sites[i] = call_site_at(calls[i].return_address))) {
            return NULL;
        }
        if (i + 1 < count) {
            sites[i]->frame_size = calls[i + 1].stack_pointer - calls[i].stack_pointer;
            sites[i]->depth = depth_of_return_address(calls[i + 1], sites[i]->frame_size);
        }
        hash = hash_mix(hash, calls[i].return_address);
    }
    Chain *chain = (Chain *)map_get(&chains, hash | 1);
    size_t padded = _Py_SIZE_ROUND_UP(count - 1, CHAIN_STRIDE),
           height = calls[count - 1].stack_pointer - calls[0].stack_pointer;
    if (!chain && height <= UINT32_MAX &&
        (chain = map_put_new(&chains, hash | 1, sizeof *chain + padded * sizeof *chain->offsets))) {
        *chain = (Chain){stack_of(sites, count), .count = padded, .height = height};
        for (size_t i = 0; i < padded; i++) {
            size_t at = Py_MIN(i, count - 2);
            chain->offsets[i] = calls[at + 1].stack_pointer - calls[0].stack_pointer - sites[at]->depth;
        }
        chain->signature = signature_at(calls[0].stack_pointer, chain->offsets, padded);
    }
    return chain;
}

/* A thread can move to another stack, as coroutines in C do. So a new range is added to the known one only if
 * they overlap. */
static void
note_stack_range(uintptr_t low, uintptr_t high)
{
    NativeThread *self = &native_thread;
    bool overlaps = low <= self->stack_high && high >= self->stack_low;
    self->stack_low = overlaps ? Py_MIN(low, self->stack_low) : low;
    self->stack_high = overlaps ? Py_MAX(high, self->stack_high) : high;
}

Chain *
chain_unwound(NativeCall call)
{
    int saved_errno = errno;
    Chain *chain = NULL;
    if (chains.used < MAX_CHAINS && slots_try_lock_libraries()) {
        forget_if_unloaded();
        static NativeCall calls[MAX_CALLS];
        uintptr_t limit = address_in_interpreter_loop(PyGILState_GetThisThreadState());
        size_t count = unwind(call, limit > call.stack_pointer ? limit : UINTPTR_MAX, calls, MAX_CALLS);
        if (count) {
            chain = chain_of_calls(calls, count);
            note_stack_range(call.stack_pointer, calls[count - 1].stack_pointer);
        }
        slots_unlock_libraries();
    }
    errno = saved_errno;
    return chain;
}

void
call_stacks_clear(void)
{
    forget_addresses();
    map_clear(&stacks);
}

void
call_stacks_abandon(void)
{
    memset(recent_chains, 0, sizeof recent_chains);
    call_sites = chains = images = stacks = (Map){0};
}
