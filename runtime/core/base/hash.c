#include "base/hash.h"
#include <string.h>

uint64_t
hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    hash = hash_mix(hash, size);
    for (size_t done = 0; done < size; done += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, size - done < 8 ? size - done : 8);
        hash = hash_mix(hash, word);
    }
    return hash;
}
