/* What stays in the driver's shared memory from run to run: images, plugins and shared arrays. */
#ifndef P3L_RUNTIME_RESIDENTS_H
#define P3L_RUNTIME_RESIDENTS_H

#include "skeletons/image.h"
#include "transport/remote_codec.h"

typedef struct residents {
    resident_store store;
    void (*dropped)(struct residents *self, uint64_t id);
    struct cached *cache; /* by hash, the least recently used first */
    struct cached *cache_by_id;
    uint64_t cached_bytes;
    struct share *shares; /* by id */
    uint64_t last_id;
} residents;

/* `dropped` is told of each that is freed. */
void residents_open(residents *self, void (*dropped)(residents *self, uint64_t id));
/* The bytes of any resident; no batch if it is gone. *plugin_hash is set only for a plugin. */
batch residents_content(residents *self, uint64_t id, const unsigned char **plugin_hash);

/* As a job carries it. */
bool residents_image(residents *self, arena *memory, const image *wanted, batch *out,
                     p3l_error **error);

/* All of a shared array's block; no batch if it is gone. */
batch residents_share(residents *self, uint64_t id);
bool residents_has_share(residents *self, uint64_t id);
/* Keeps a copy of another engine's shared array, under the same id, unless memory has run out. */
void residents_adopt_share(residents *self, arena *memory, uint64_t id, const void *data,
                           uint64_t size);
/* Adds the shared array that the offset lies in, if any. */
void residents_see_share(residents *self, uint64_t offset, holding *visible);
/* Frees the shared arrays that were released before run number `oldest` started. */
void residents_sweep(residents *self, uint64_t oldest);

void residents_free(residents *self);

#endif
